package findings

import "oarlock.dev/oarlock/controller/manifest"

// level is the same word in both formats.
func level(p manifest.Problem) string {
	if p.Warning {
		return "warning"
	}
	return "error"
}

func inFile(p manifest.Problem) bool { return p.Line > 0 }

// message names the field and the cause, and also the object if it is in no file.
func message(p manifest.Problem) string {
	text := p.Cause
	if p.Path != "" {
		text = p.Path + ": " + text
	}
	if !inFile(p) && p.File != "" {
		text = p.File + ": " + text
	}
	return text
}
