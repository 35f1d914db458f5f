"""kforward info."""

import json
import os

from kforward._cli.options import Info
from kforward._store.summary import Summary, stored_summary


def info(options: Info) -> int:
    summary = stored_summary(options.file) or _from_the_model(options.file)
    size = os.path.getsize(options.file)
    if options.as_json:
        print(json.dumps({**summary.values, "bytes": size}, indent=2))
    else:
        print(f"{summary.before}{size:,} bytes{summary.after}")
    return 0


def _from_the_model(path: str) -> Summary:
    from kforward._cli import models
    from kforward._forecast import public, report
    from kforward._loading import load_with_metadata
    from kforward._models.describing import summarise

    model, metadata = load_with_metadata(path)
    if isinstance(model, public.Forecaster):
        return report.summarise(model)
    saved = models.as_loaded(path, model, metadata)
    return summarise(saved.model, saved.delay)
