"""What a tenant's auditor is handed: when the tenant was proved apart, and when it was not.

`gather` builds a `document.Evidence` from the history of verdicts and the journal. `text` and `page` show it.
"""
