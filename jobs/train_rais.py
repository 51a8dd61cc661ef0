"""`rais compare` as a Ray job: ray job submit -- python jobs/train_rais.py [ARGUMENTS]"""

from rais.cli import run_job

if __name__ == "__main__":
    run_job()
