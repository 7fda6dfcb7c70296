package journal

// PendingSQL is the one statement that does not go by the primary key.
func (j *Journal) PendingSQL() string { return j.store.pendingSQL }
