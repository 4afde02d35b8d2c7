"""Our "Clustering" page, and Dask's dashboard, which loads on the first visit: Bokeh takes half a second."""

from importlib.resources import files
from typing import Any

from tornado import web
from tornado.ioloop import IOLoop

from shoalwork.engine.dask_internals import bokeh_dashboard, record_task_stream, web_applications
from shoalwork.engine.progress import Progress


def serve_on_first_visit(scheduler: Any, progress: Progress) -> None:
    """Add the "Clustering" page to the scheduler's HTTP server, and have Dask's dashboard load on demand."""
    clustering_page = web.Application([(r"/clustering(\.json)?", _ClusteringHandler, {"progress": progress})])
    web_applications(scheduler).extend(
        [clustering_page, web.Application([(r".*", _FirstVisitHandler, {"scheduler": scheduler})])]
    )
    # Recording from the start lets the task stream show what ran before the visit.
    record_task_stream(scheduler)


class _ClusteringHandler(web.RequestHandler):
    """Serves the "Clustering" page, and the JSON that it polls."""

    def initialize(self, progress: Progress) -> None:
        self.progress = progress

    def get(self, as_json: str | None) -> None:
        progress = self.progress
        figures = {
            "stage": progress.stage_name,
            "share": progress.fraction_done,
            "rows_per_second": progress.rows_per_second,
        }
        state = figures | {"seconds": dict(progress.seconds), "inertias": list(progress.inertias)}
        self.write(state if as_json else files("shoalwork.deploy").joinpath("clustering.html").read_text("utf-8"))


class _FirstVisitHandler(web.RequestHandler):
    """Catches any other URL, replaces itself with Dask's dashboard, and redirects to the same URL."""

    def initialize(self, scheduler: Any) -> None:
        self.scheduler = scheduler

    def get(self) -> None:
        applications = web_applications(self.scheduler)
        if self.application in applications:
            applications.remove(self.application)
            applications.append(dashboard := bokeh_dashboard(self.scheduler, "clustering"))
            applications.append(web.Application([("/", web.RedirectHandler, {"url": "/status"})]))
            dashboard.initialize(IOLoop.current())
        self.redirect("/" + (self.request.uri or "").lstrip("/\\"))
