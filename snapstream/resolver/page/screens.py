"""The page's screens, as plain HTML, and the forms on them."""

from http import HTTPStatus
from typing import Annotated, Any, Literal
from urllib.parse import urlencode

import jinja2
from fastapi import APIRouter, Form, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, JSONResponse, RedirectResponse
from starlette.exceptions import HTTPException

from snapstream.errors import InputError, SnapstreamError
from snapstream.resolver.contradictions import ContradictionError
from snapstream.resolver.page import api, drawing
from snapstream.resolver.page.api import IdQuery, Offset, TextQuery
from snapstream.resolver.page.site import TheSite
from snapstream.resolver.service.lookup import NotFoundError
from snapstream.wire.limits import MAX_ID_BYTES

EXPLAINED_ERRORS = (SnapstreamError, HTTPException, RequestValidationError)

router = APIRouter(include_in_schema=False)

IdField = Annotated[str, Form(min_length=1, max_length=MAX_ID_BYTES)]
_SIDE_BY_SIDE, _HITS = 6, 30
_ANSWERS = {"yes": True, "no": False, "withdraw": None}
_STATUSES = [
    (ContradictionError, HTTPStatus.CONFLICT),
    (NotFoundError, HTTPStatus.NOT_FOUND),
    (InputError, HTTPStatus.BAD_REQUEST),
    (Exception, HTTPStatus.SERVICE_UNAVAILABLE),
]


def _url(path: str, **query: object) -> str:
    given = urlencode({name: value for name, value in query.items() if value})
    return f"{path}?{given}" if given else path


_templates = jinja2.Environment(
    loader=jinja2.PackageLoader("snapstream.resolver.page"),
    autoescape=True,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_templates.globals.update(url=_url, side_by_side=drawing.side_by_side, waterfall=drawing.waterfall)
_templates.filters.update(number="{:,}".format, percent=drawing.percent, ago=drawing.ago)


def _screen(request: Request, name: str, status: int = HTTPStatus.OK, **values: Any) -> HTMLResponse:
    shared = {"screen": name, "prefix": request.app.state.site.prefix, "late": "late" in request.query_params}
    return HTMLResponse(_templates.get_template(f"{name}.html").render(shared | values), status)


def _see(path: str, receipt: api.Receipt, **query: object) -> Response:
    return RedirectResponse(_url(path, **query, late=not receipt.applied), HTTPStatus.SEE_OTHER)


@router.get("/")
def overview(request: Request, site: TheSite) -> Response:
    return _screen(request, "overview", overview=site.overview())


@router.get("/search")
def search(request: Request, site: TheSite, q: TextQuery = "", into: TextQuery = "") -> Response:
    """With `into`, it looks for a record to merge with that one."""
    return _screen(request, "search", q=q, into=into, result=site.search(q, _HITS) if q.strip() else None)


@router.get("/entity")
def entity(request: Request, site: TheSite, id: IdQuery, offset: Offset = 0, split: bool = False) -> Response:
    found = site.entity(id, offset, _SIDE_BY_SIDE)
    return _screen(request, "entity", entity=found, id=id, step=_SIDE_BY_SIDE, split=split)


@router.get("/why")
def why(request: Request, site: TheSite, a: TextQuery = "", b: TextQuery = "") -> Response:
    return _screen(request, "why", a=a, b=b, why=api.why(site, a, b) if a and b else None)


@router.get("/review")
def review(request: Request, site: TheSite, skip: Offset = 0) -> Response:
    return _screen(request, "review", review=site.review(skip, 1), skip=skip)


@router.post("/verdict")
def verdict(
    site: TheSite,
    a: IdField,
    b: IdField,
    answer: Annotated[Literal["yes", "no", "withdraw"], Form()],
    back: Annotated[Literal["review", "why", "entity"], Form()],
    skip: Annotated[int, Form(ge=0)] = 0,
) -> Response:
    receipt = api.give_verdict(site, api.VerdictBody(a=a, b=b, same=_ANSWERS[answer]))
    queries: dict[str, dict[str, Any]] = {
        "review": {"skip": skip},
        "why": {"a": a, "b": b},
        "entity": {"id": a},
    }
    return _see(f"/{back}", receipt, **queries[back])


@router.post("/split")
def split(site: TheSite, id: IdField) -> Response:
    return _see("/entity", api.split(site, api.SplitBody(id=id)), id=id, split=True)


@router.post("/unsplit")
def unsplit(site: TheSite, id: IdField) -> Response:
    with site.lookup() as lookup:
        answers = [(each.a, each.b, None) for each in lookup.verdicts_on([id]) if not each.same]
    return _see("/entity", api.Receipt(site.steering.give([*answers])), id=id)


def explain_error(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        status, detail = error.status_code, f"{error.detail}."
    elif isinstance(error, RequestValidationError):
        faults = (f"{each['loc'][-1]}: {each['msg']}" for each in error.errors())
        status, detail = HTTPStatus.UNPROCESSABLE_ENTITY, f"{'; '.join(faults)}."
    else:
        status, detail = next(status for kind, status in _STATUSES if isinstance(error, kind)), str(error)
    earlier = error.earlier if isinstance(error, ContradictionError) else []
    if request.url.path.startswith("/api/"):
        named = (
            {"earlier": [{"a": each.a, "b": each.b, "same": each.same} for each in earlier]}
            if earlier
            else {}
        )
        return JSONResponse({"detail": detail} | named, status)
    return _screen(
        request, "error", status, heading=HTTPStatus(status).phrase, detail=detail, earlier=earlier
    )
