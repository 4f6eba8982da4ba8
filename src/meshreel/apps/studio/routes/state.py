"""What the page shows, and news of it."""

import asyncio
import time
from pathlib import Path

from fastapi import APIRouter
from fastapi.concurrency import run_in_threadpool

from meshreel.apps.studio.entries import PROMPT_CHARACTERS
from meshreel.apps.studio.exports import FORMATS
from meshreel.apps.studio.fields import EXPORT_FIELDS, FIELDS, Field
from meshreel.apps.studio.models import POCKET, pocket_words
from meshreel.apps.studio.routes import State, TheStudio
from meshreel.config import limits
from meshreel.io.guides import PASSES

router = APIRouter()
# In seconds: how often a waiting request looks for a change, and how long it waits with a job running and without.
GLANCE, PROGRESS, PATIENCE = 0.1, 1, 10


@router.get("/form")
def form(studio: TheStudio) -> State:
    """It holds for as long as the server runs."""
    project = studio.project

    def described(fields: dict[str, Field]) -> State:
        return {name: field.describe() | {"help": project.plainly(field.help)} for name, field in fields.items()}

    return {
        "project": project.folder.name,
        "fields": described(FIELDS),
        "export_fields": described(EXPORT_FIELDS),
        "export_formats": list(FORMATS),
        "models": [(name, Path(name).name) for name in project.models.names],
        "words": {POCKET: pocket_words()},
        "listed_characters": PROMPT_CHARACTERS,
        "guides": PASSES,
        "upload_bytes": limits.UPLOAD_BYTES,
    }


@router.get("/state")
async def state(studio: TheStudio, boot: str = "", revision: int = -1) -> State:
    """It waits for a change from the page's `revision`. Without one, it tells only of the jobs."""
    started = time.monotonic()
    while (boot, revision) == (studio.boot, studio.project.revision):
        if studio.is_closing or time.monotonic() - started > (PROGRESS if studio.jobs.running else PATIENCE):
            return {"boot": boot, "revision": revision, "jobs": studio.job_states()}
        await asyncio.sleep(GLANCE)
    return await run_in_threadpool(studio.state)
