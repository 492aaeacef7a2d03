"""Online eval: log live requests, grade a sample, detect drift, compare variants, and turn failures into cases."""

# ruff: noqa: F401
from course_lib.evals.online.analysis import ABTest, Drift, ab_test, drift_alarm
from course_lib.evals.online.graders import answered, grounded, looks_sound, no_failed_step, user_feedback
from course_lib.evals.online.request_log import Request, RequestLog, load_requests, request_table
from course_lib.evals.online.sampling import assign, grade_requests, promote, sample
