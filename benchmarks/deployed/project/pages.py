"""A route of the project's own, which asks for no token itself."""

from fastapi import FastAPI

app = FastAPI()


@app.get("/hours")
def hours() -> str:
    return "9 to 5"
