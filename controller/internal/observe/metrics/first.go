package metrics

// MaxNamespaces is how many namespaces a replica names in a metric of what holds them up.
const MaxNamespaces = 100

// Other is the label value under which the namespaces or names past a limit are summed. No object can have this name.
const Other = "_other"

// First is the values of a label that have their own series in one reading. They are the first to be offered.
type First map[string]bool

// Label returns the value, or Other if limit others came before it.
func (f First) Label(value string, limit int) string {
	if !f[value] && len(f) >= limit {
		return Other
	}
	f[value] = true
	return value
}
