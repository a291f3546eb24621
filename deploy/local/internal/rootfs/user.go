package rootfs

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
)

// IDs returns the user and group that the image asks to run as.
func (i *Image) IDs() (uid, gid int, err error) {
	user, group, hasGroup := strings.Cut(cmp.Or(i.User, "0"), ":")
	entry, err := i.lookUp("etc/passwd", user)
	if err != nil {
		return 0, 0, err
	}
	uid, gid = entry[0], entry[1]
	if hasGroup {
		entry, err = i.lookUp("etc/group", group)
		gid = entry[0]
	}
	return uid, gid, err
}

// lookUp returns the two numbers after a name's password. A number need not be in the file.
func (i *Image) lookUp(file, who string) (ids [2]int, err error) {
	var text []byte
	if f, err := os.OpenInRoot(i.Dir, file); err == nil {
		text, _ = io.ReadAll(io.LimitReader(f, 1<<20)) // What was read will do.
		f.Close()
	}
	for line := range strings.Lines(string(text)) {
		if fields := strings.Split(line, ":"); len(fields) > 3 && (fields[0] == who || fields[2] == who) {
			ids[1], _ = strconv.Atoi(fields[3]) // A group has its members there.
			who = fields[2]
			break
		}
	}
	if ids[0], err = strconv.Atoi(who); err != nil {
		return ids, fmt.Errorf("the image's /%s has no entry for %q", file, who)
	}
	return ids, nil
}
