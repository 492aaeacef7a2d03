# Copy this to .github/workflows/ in a repository that holds your system (my_app.py) and your cases (cases.csv).
# Its requirements.txt must install agent-course, for example from the Git address of your copy of the course.
name: Eval gate

on:
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

jobs:
  eval:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - run: pip install -r requirements.txt

      # Exit code 0 is a passed gate, 1 a failed gate, 2 a broken run and 3 an inconclusive gate. All but 0 fail the job.
      # To catch regressions too, commit a good run's log and add: --baseline baseline.jsonl
      # Only a baseline can give 3: the pass rate fell, and the cases are too few to rule out a fall beyond --margin.
      - name: Run the eval
        run: agent-course eval cases.csv --system my_app:answer --threshold 0.8 --workers 4 --out eval-runs
        env:
          COURSE_MODEL: ${{ vars.COURSE_MODEL }}
          OPENAI_BASE_URL: ${{ vars.OPENAI_BASE_URL }}  # leave it unset for OpenAI
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}

      - name: Keep the dashboard, the CSV and the log
        if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v5
        with:
          name: eval-report
          path: eval-runs/
