package plan

func (v *validator) warnOfWorkflow()                                 {}
func (v *validator) warnOfTemplate(f *frame)                         {}
func (v *validator) warnOfExpression(source string, at func() place) {}
