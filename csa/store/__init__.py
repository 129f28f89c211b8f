"""Everything under `.agent-runs/`: its layout, records, locks, index and inboxes."""
