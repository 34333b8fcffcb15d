"""Reconcile a project, and exit by SIGKILL when FUNCTION is called: python crashing_worker.py KEY MODULE FUNCTION"""

import importlib
import os
import signal
import sys

from eventsift.training import pipeline
from eventsift.training.schedule import TrainingSchedule
from eventsift_backend.label_studio import import_guard
from eventsift_backend.settings import Settings
from eventsift_backend.workflow.reconciler import Reconciler

project_key, module_name, function_name = sys.argv[1:]
import_guard._QUIET_SECONDS = 0
pipeline.compute_schedule = lambda *_: TrainingSchedule(3, 512, 1)
setattr(importlib.import_module(module_name), function_name, lambda *_, **__: os.kill(os.getpid(), signal.SIGKILL))
Reconciler(Settings.from_environment()).reconcile_project(project_key)
