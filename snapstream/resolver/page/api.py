"""The JSON API. Ids go in the query, since they can hold any character."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import BaseModel, Field, StrictBool

from snapstream.resolver.page.overview import Overview
from snapstream.resolver.page.site import LinkedEntity, Review, SearchResult, TheSite
from snapstream.resolver.page.steering import splitting
from snapstream.resolver.service.views import RecordView, Why
from snapstream.wire.limits import MAX_ID_BYTES

router = APIRouter(prefix="/api")

IdQuery = Annotated[str, Query(min_length=1, max_length=MAX_ID_BYTES)]
TextQuery = Annotated[str, Query(max_length=MAX_ID_BYTES)]
Offset = Annotated[int, Query(ge=0, le=10**9)]
Limit = Annotated[int, Query(ge=1, le=100)]


class VerdictBody(BaseModel):
    a: str = Field(min_length=1, max_length=MAX_ID_BYTES)
    b: str = Field(min_length=1, max_length=MAX_ID_BYTES)
    same: StrictBool | None = Field(description="null withdraws the verdict on these two.")


class SplitBody(BaseModel):
    id: str = Field(min_length=1, max_length=MAX_ID_BYTES)


@dataclass
class Receipt:
    applied: bool
    """False where the verdict is on its topic, but the resolver has not come to it yet."""


@router.get("/overview")
def overview(site: TheSite) -> Overview:
    """Each role's state and lag, the live model, counts, histograms and recent refusals."""
    return site.overview()


@router.get("/search")
def search(site: TheSite, q: TextQuery, limit: Limit = 20) -> SearchResult:
    """The records with this id, of this entity, or with all these words."""
    return site.search(q, limit)


@router.get("/record")
def record(site: TheSite, id: IdQuery) -> RecordView:
    """One record and its entity's id."""
    with site.lookup() as lookup:
        return lookup.views([lookup.live(id)])[0]


@router.get("/entity")
def entity(site: TheSite, id: IdQuery, offset: Offset = 0, limit: Limit = 20) -> LinkedEntity:
    """An entity, by its own id or a record's: its records, what holds them together, and predicted links."""
    return site.entity(id, offset, limit)


@router.get("/why")
def why(site: TheSite, a: IdQuery, b: IdQuery) -> Why:
    """Why two records are in one entity or not, with the weight of each field."""
    with site.lookup() as lookup:
        return lookup.why(a, b)


@router.get("/review")
def review(site: TheSite, offset: Offset = 0, limit: Limit = 20) -> Review:
    """The pairs whose answers would teach most, and what the answers so far have changed."""
    return site.review(offset, limit)


@router.post(
    "/verdicts", responses={409: {"description": "It contradicts the earlier verdicts that are named."}}
)
def give_verdict(site: TheSite, verdict: VerdictBody) -> Receipt:
    """Says that two live records are the same or different, or withdraws that."""
    if verdict.same is not None:
        with site.lookup() as lookup:
            lookup.live(verdict.a)
            lookup.live(verdict.b)
    return Receipt(site.steering.give([(verdict.a, verdict.b, verdict.same)]))


@router.post("/split")
def split(site: TheSite, record: SplitBody) -> Receipt:
    """Says that a record is different from the rest of its entity."""
    with site.lookup() as lookup:
        answers = splitting(lookup, record.id)
    return Receipt(site.steering.give(answers))
