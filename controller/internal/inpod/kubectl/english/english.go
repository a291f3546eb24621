// Package english stops kubectl from loading translations. Its commands would load them while the
// program starts, in every pod, for help texts that nobody sees.
//
// This works only if Go initializes this package before those commands, so it must import nothing else.
package english

import "k8s.io/kubectl/pkg/util/i18n"

// Err is not nil if the translations were loaded first. That only costs time.
var Err = i18n.SetLoadTranslationsFunc(func() error { return nil })
