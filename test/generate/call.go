package generate

import "strconv"

// scope is what a step or task may refer to.
type scope struct {
	ended     []*call // their status is known
	succeeded []*call // their outputs are there
}

func (c *call) mayFail() bool { return c.callee.mayFail || c.Hooks != nil }

// call makes a step or task, as prefix says, that runs at most budget pods.
func (g *generator) call(prefix string, earlier scope, budget, depth int) *call {
	g.calls++
	c := &call{Name: "c" + strconv.Itoa(g.calls)}
	c.ref = prefix + "." + c.Name
	switch {
	case g.Daemons && budget > 1 && g.chance(15):
		c.callee = g.daemon()
	case g.Suspends && g.chance(15):
		c.callee = g.suspend()
	default:
		g.work(c, earlier, budget, depth)
	}
	c.Template = c.callee.Name
	c.pods += c.callee.pods * max(1, c.items)
	return c
}

// work makes c an ordinary call, perhaps looped, conditional or hooked.
func (g *generator) work(c *call, earlier scope, budget, depth int) {
	argument := pick(g, g.number(), "{{inputs.parameters.in}}", "{{workflow.parameters.in}}")
	if numbers := numbersOf(earlier.succeeded); len(numbers) > 0 && g.chance(70) {
		argument = pick(g, numbers...)
	}
	if budget > 1 && g.chance(30) {
		argument = g.loop(c, earlier, budget)
		budget /= c.items
	}
	c.Arguments = parametersOf(parameter{Name: "in", Value: argument})
	if g.chance(25) {
		c.When = g.condition(argument, earlier)
	}
	if budget > 1 && g.chance(20) {
		g.hook(c)
		budget--
	}
	c.callee = g.template(budget, depth)
}

// loop makes c a loop of two or three items, and returns the tag of an item's number.
func (g *generator) loop(c *call, earlier scope, budget int) string {
	if lists, items := listsOf(earlier.succeeded, budget); len(lists) > 0 && g.chance(70) {
		i := g.rand.IntN(len(lists))
		c.WithParam, c.items = lists[i], items[i]
		return "{{item}}"
	}
	c.items = min(budget, pick(g, 2, 2, 3))
	switch g.rand.IntN(5) {
	case 0:
		c.WithParam, c.items = "{{workflow.parameters.list}}", 2
	case 1:
		c.WithSequence = &sequence{Count: strconv.Itoa(c.items)}
	case 2:
		c.WithSequence = &sequence{Start: strconv.Itoa(c.items + 1), End: "2"}
	case 3:
		c.WithItems = []int{7, 2, 5}[:c.items]
	default:
		type item struct {
			N    int    `json:"n"`
			Word string `json:"word"`
		}
		c.WithItems = []item{{3, "red"}, {8, "green"}, {1, "blue"}}[:c.items]
		return "{{item.n}}"
	}
	return "{{item}}"
}

func (g *generator) condition(number string, earlier scope) string {
	if len(earlier.ended) > 0 && g.chance(50) {
		c := pick(g, earlier.ended...)
		switch {
		case !c.callee.Daemon:
			return "{{" + c.ref + ".status}} " + pick(g, "== Succeeded", "== Failed", "!= Skipped")
		case len(earlier.succeeded) == len(earlier.ended):
			return "'{{" + c.ref + ".ip}}' != ''"
		}
	}
	return number + pick(g, " > 2", " % 2 == 0", " != 5")
}

// hook gives c an exit hook, or one that waits for a phase.
func (g *generator) hook(c *call) {
	name, h := "exit", hook{Template: g.pod(1).Name}
	if c.items == 0 && g.chance(40) {
		name, h.Expression = "after", g.ending(c.ref)
	}
	if g.chance(50) {
		h.Arguments = parametersOf(parameter{Name: "in", Value: g.number()})
	}
	c.Hooks = map[string]hook{name: h}
	c.pods += max(1, c.items)
}

// numbersOf returns the tags of the calls' outputs that are whole numbers.
func numbersOf(calls []*call) (tags []string) {
	for _, c := range calls {
		if c.items > 0 {
			continue
		}
		if c.callee.saysResult && !c.callee.saysList {
			tags = append(tags, "{{"+c.ref+".outputs.result}}")
		}
		if c.callee.Outputs != nil {
			tags = append(tags, "{{"+c.ref+".outputs.parameters.out}}")
		}
	}
	return tags
}

// listsOf returns the tags of the calls' outputs that are lists of at most limit numbers, and their lengths.
func listsOf(calls []*call, limit int) (tags []string, lengths []int) {
	add := func(c *call, output string, length int) {
		if length <= limit {
			tags, lengths = append(tags, "{{"+c.ref+".outputs."+output+"}}"), append(lengths, length)
		}
	}
	for _, c := range calls {
		if c.items == 0 && c.callee.saysList {
			add(c, "result", 2)
		}
		if c.items > 0 && c.callee.saysResult && !c.callee.saysList {
			add(c, "result", c.items)
		}
		if c.items > 0 && c.callee.Outputs != nil {
			add(c, "parameters.out", c.items)
		}
	}
	return tags, lengths
}
