package engine

// Changes counts the edits that the Run has made to its workflow. If it is what it was at a commit, there is nothing to store.
func (r *Run) Changes() int { return r.version() }
