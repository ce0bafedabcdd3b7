"""The HTTP API: FastAPI on uvicorn, with a short cut for lookups."""
