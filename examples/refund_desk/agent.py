"""The refund desk's agent. With no model or key set, it uses the local model."""

from desk import Desk

from surestep import Agent
from surestep.state.settings import load_settings

INSTRUCTIONS = "You work at a shop's support desk. Refunds end 30 days after delivery."

settings = load_settings()
by_key = {
    "openai:gpt-5": settings.openai_api_key or settings.openai_base_url,
    "deepseek:deepseek-chat": settings.deepseek_api_key,
    "qwen:qwen-plus": settings.dashscope_api_key,
}
model = settings.model or next((name for name, key in by_key.items() if key), "local")
desk = Desk(settings.home.expanduser().absolute() / "shop.db")

agent = Agent(model, tools=desk.tools(), instructions=INSTRUCTIONS, name="refund_desk")
graph = agent.graph
