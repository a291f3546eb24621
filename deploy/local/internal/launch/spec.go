//go:build linux

package launch

// A Spec is a command and where it runs.
type Spec struct {
	Root      string
	MountProc bool
	// User is nil to stay root.
	User *User
	Dir  string
	// Path lists the folders in which to look for Args[0].
	Path []string
	Args []string
	Env  []string
}

// A User is whom a command runs as.
type User struct {
	UID, GID int
	Groups   []int
}

// Encode returns the form in which a launched process reads the spec. It is written out by hand,
// because an encoding package would be initialised only after much else.
func (s Spec) Encode() []byte {
	c := codec{}
	s.walk(&c)
	return c.data
}

func decode(data []byte) (s Spec) {
	s.walk(&codec{data: data, reading: true})
	return s
}

func (s *Spec) walk(c *codec) {
	c.text(&s.Root)
	c.text(&s.Dir)
	c.flag(&s.MountProc)
	list(c, &s.Path, c.text)
	list(c, &s.Args, c.text)
	list(c, &s.Env, c.text)
	hasUser := s.User != nil
	c.flag(&hasUser)
	if !hasUser {
		return
	}
	if c.reading {
		s.User = &User{}
	}
	c.number(&s.User.UID)
	c.number(&s.User.GID)
	list(c, &s.User.Groups, c.number)
}

// A codec reads or writes each value that it is shown. Both ends are the same executable, so the data is trusted.
type codec struct {
	data    []byte
	reading bool
}

func (c *codec) number(n *int) {
	if !c.reading {
		c.data = append(c.data, byte(*n), byte(*n>>8), byte(*n>>16), byte(*n>>24))
		return
	}
	*n = int(c.data[0]) | int(c.data[1])<<8 | int(c.data[2])<<16 | int(c.data[3])<<24
	c.data = c.data[4:]
}

func (c *codec) flag(b *bool) {
	n := 0
	if *b {
		n = 1
	}
	c.number(&n)
	*b = n == 1
}

func (c *codec) text(s *string) {
	n := len(*s)
	c.number(&n)
	if c.reading {
		*s, c.data = string(c.data[:n]), c.data[n:]
	} else {
		c.data = append(c.data, *s...)
	}
}

func list[T any](c *codec, items *[]T, item func(*T)) {
	n := len(*items)
	c.number(&n)
	if c.reading {
		*items = make([]T, n)
	}
	for i := range *items {
		item(&(*items)[i])
	}
}
