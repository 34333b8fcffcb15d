from eventsift_backend.status.chart import build_learning_curve


def make_version(task_count, value, low=None, high=None):
    estimates = {"quality": {"value": value, "low": low, "high": high}}
    return {"state": "promoted", "trained_tasks": task_count, "estimates": estimates}


def test_curve_omits_rounds_without_interval_and_scales_forecast_by_trained_share():
    early_versions = [make_version(20, 100), make_version(40, 0)]
    assert build_learning_curve({"versions": early_versions, "forecast": None}) is None
    forecast = {"gains": {"500": 10}, "trained_share": 0.8}
    curve = build_learning_curve({"versions": [*early_versions, make_version(200, 50, 40, 60)], "forecast": forecast})
    x, y = ({value: coordinate for coordinate, value in curve[axis]} for axis in ("x_ticks", "y_ticks"))
    assert curve["line"] == f"{x[200]},{y[50]}"
    assert curve["band"] == f"{x[200]},{y[60]} {x[200]},{y[40]}"
    assert curve["forecast"] == f"{x[200]},{y[50]} {x[600]},{y[60]}"
