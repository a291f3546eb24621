package replay

func (a *attempt) explain(d *difference) string { return "" }
