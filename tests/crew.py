"""Scripted teams for tests."""

from surestep import Agent, ScriptedModel, Team


def worker(name, *replies, tools=(), judge=None, **options):
    """It plans nothing. A single function is the whole script."""
    script = replies[0] if len(replies) == 1 and callable(replies[0]) else replies
    model = ScriptedModel(script, judge=judge)
    agent = Agent(model, tools, name=name, **{"strategy": "react", "embeddings": "none"} | options)
    agent.model = model
    return agent


def tasks(*listed):
    """Each is a worker's name, an instruction, and the numbers of the tasks that it needs."""
    return {"tasks": [{"worker": w, "instruction": i, "needs": needs} for w, i, *needs in listed]}


def team(workers, *plans, merge=lambda messages: "Merged.", judge=None, **options):
    model = ScriptedModel(merge, plan=plans, judge=judge)
    skills = {each: f"Skilled as a {each.name}." for each in workers}
    made = Team(model, skills, embeddings="none", **options)
    made.model = model
    return made


def prompts(member, role="decide"):
    return [prompt.text for prompt in member.model.prompts if prompt.role == role]


def talk(made, thread_id="t"):
    return [(m.sender, m.type, m.receiver) for m in made.messages(thread_id)]
