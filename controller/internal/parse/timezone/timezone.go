// Package timezone loads the time zones that users name.
//
// The standard library takes a zone's name for a path below the system's zone folders, reads that file anew
// on every call, and quotes the file system's errors. [Load] reads only what is named like a zone, and keeps what it finds.
package timezone

import (
	"fmt"
	"regexp"
	"sync"
	"time"
	_ "time/tzdata" // The controller's image has no zone files.
)

// zoneName fits every name of the IANA database, also below posix/ or right/. With no dot and no empty part,
// a file has one spelling, so loaded is no larger than the database.
var zoneName = regexp.MustCompile(`^[\w+-]{1,32}(/[\w+-]{1,32}){0,3}$`)

// loaded holds a *time.Location by name.
var loaded sync.Map

// Load is time.LoadLocation for a name that a user wrote.
func Load(name string) (*time.Location, error) {
	if zone, ok := loaded.Load(name); ok {
		return zone.(*time.Location), nil
	}
	if name == "" || zoneName.MatchString(name) {
		if zone, err := time.LoadLocation(name); err == nil {
			loaded.Store(name, zone)
			return zone, nil
		}
	}
	return nil, fmt.Errorf("unknown time zone %.64s", name)
}
