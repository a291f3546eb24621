package plan

// ForgetShared drops the shared templates that the Plan has read, but for the parts that it has frozen.
// A template that is first called later is then read as it is at that time, as by a Plan that was compiled anew.
func (p *Plan) ForgetShared() {
	for scope, sh := range p.shelves {
		if scope != (Scope{}) {
			p.sharedValues -= sh.values
			delete(p.shelves, scope)
		}
	}
}
