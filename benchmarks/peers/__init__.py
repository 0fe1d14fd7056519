"""Surestep beside LangChain's `create_agent`, Pydantic AI and the OpenAI Agents SDK.

All four speak Chat Completions to the same endpoint, so what is counted is what was really sent.
"""
