"""Model and tool steps on Celery workers. Celery loads only when a step has a queue and the project a broker."""
