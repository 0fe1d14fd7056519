"""`surestep skill`: write a recipe that keeps working as a skill."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from surestep.cli import options as o
from surestep.state.errors import UsageError


def skill(
    common: o.Common,
    id: Annotated[str | None, Argument(metavar="[RECIPE]", help="A recipe's id.")] = None,
    folder: Annotated[
        Path | None, Argument(metavar="[FOLDER]", help="The new skill's, which gives its name.")
    ] = None,
    description: Annotated[str, Option(metavar="TEXT", help="When the skill is for.")] = "",
    tenant: o.Tenant = None,
) -> None:
    """List the recipes by how often they have worked, or export one as a skill."""
    from surestep.cli import memories, terminal
    from surestep.memory.recipes import as_instructions
    from surestep.storage.recipes import successes

    memory = memories.existing(memories.open_memory(common))
    recipes = {recipe.id: recipe for recipe in memory.list_all(tenant=tenant, kind="recipe")}
    if id is None:
        counts = memory.database.read(successes, list(recipes.values())).most_common()
        rows = [{"id": key, "worked": n, "steps": recipes[key].text} for key, n in counts]
        if common.as_json or not rows:
            return memories.tell(memory, "There are no recipes.", rows, common.as_json)
        listed = "\n".join("{id}  worked {worked}x  {steps}".format(**row) for row in rows)
        return terminal.say(terminal.console(), terminal.prose(listed))
    if id not in recipes:
        raise UsageError(f"There is no recipe {id}. `surestep skill` lists them.")
    if not (folder and description):
        raise UsageError("Give the skill's folder, and say with --description when it is for.")
    from surestep.tools.builtin.skills import write_skill

    file = write_skill(folder, description, as_instructions(recipes[id]))
    return memories.tell(memory, f"Wrote {file}.", {"file": str(file)}, common.as_json)
