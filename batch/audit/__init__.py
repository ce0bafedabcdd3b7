"""Compares what is served with its sources, and mends what no feed reported."""

from adindex.batch.audit.report import Audit, Finding, TableAudit
from adindex.batch.audit.running import audit

__all__ = ["Audit", "Finding", "TableAudit", "audit"]
