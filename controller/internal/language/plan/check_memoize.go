package plan

// checkMemoize only warns: as in Argo, these end a node when it is reached, and it may never be.
func (v *validator) checkMemoize(f *frame) {
	m := f.written.Memoize
	if m == nil {
		return
	}
	at := f.at.field("memoize")
	check := func(field, text string, err error) {
		if err != nil && !hasTag(text) {
			v.warn(at.field(field), "%s", ownText(err.Error()))
		}
	}
	_, err := m.Age()
	check("maxAge", m.MaxAge, err)
	check("key", m.Key, m.CheckKey())
	check("cache.configMap.name", m.Cache.ConfigMap.Name, m.CheckCache())
}
