from course_lib.cli.authoring import app

app()
