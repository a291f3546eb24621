package rules

import (
	"go/ast"
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var (
	markdownLink = regexp.MustCompile(`\]\(([^):]+)\)`)
	heading      = regexp.MustCompile(`(?m)^#+ (.*)$`)
	notInAnchor  = regexp.MustCompile(`[^\w -]`)
	codeBlock    = regexp.MustCompile("(?s)```.*?```")
	testName     = regexp.MustCompile("`((?:Test|Fuzz)[A-Z]\\w+)`")
)

// manual returns the text of each page, without its code blocks, by path.
func manual(t *testing.T, tree fs.FS) map[string]string {
	top, _ := fs.Glob(tree, "docs/*.md")
	nested, _ := fs.Glob(tree, "docs/*/*.md")
	pages := map[string]string{}
	for _, name := range slices.Concat([]string{"README.md"}, top, nested) {
		text, err := fs.ReadFile(tree, name)
		if err != nil {
			t.Fatal(err)
		}
		pages[name] = codeBlock.ReplaceAllString(string(text), "")
	}
	return pages
}

func hasAnchor(page, anchor string) bool {
	return slices.ContainsFunc(heading.FindAllStringSubmatch(page, -1), func(match []string) bool {
		return strings.ReplaceAll(notInAnchor.ReplaceAllString(strings.ToLower(match[1]), ""), " ", "-") == anchor
	})
}

func TestTheManualsLinksLeadSomewhere(t *testing.T) {
	tree := os.DirFS("../..")
	pages := manual(t, tree)
	for name, text := range pages {
		for _, link := range markdownLink.FindAllStringSubmatch(text, -1) {
			file, anchor, _ := strings.Cut(link[1], "#")
			target := name
			if file != "" {
				target = path.Join(path.Dir(name), file)
			}
			if _, err := fs.Stat(tree, target); err != nil || anchor != "" && !hasAnchor(pages[target], anchor) {
				t.Errorf("%s links to %s, which does not exist", name, link[1])
			}
		}
	}
}

func TestTheTestsThatTheManualNamesExist(t *testing.T) {
	tree := os.DirFS("../..")
	declared := map[string]bool{}
	for _, f := range parse(t, tree) {
		for _, declaration := range f.syntax.Decls {
			if function, ok := declaration.(*ast.FuncDecl); ok {
				declared[function.Name.Name] = true
			}
		}
	}
	for name, text := range manual(t, tree) {
		// That section names the tests of Argo's suite.
		before, argos, _ := strings.Cut(text, "\n### Argo's own tests")
		_, after, _ := strings.Cut(argos, "\n#")
		for _, match := range testName.FindAllStringSubmatch(before+after, -1) {
			if !declared[match[1]] {
				t.Errorf("%s names %s, which does not exist", name, match[1])
			}
		}
	}
}

func TestTheArchitecturePageNamesEachGroupOfPackages(t *testing.T) {
	page := manual(t, os.DirFS("../.."))["docs/architecture.md"]
	for _, l := range layers {
		if group := topFolder(l.name); group != "" && !strings.Contains(page, "`"+group+"/`") {
			t.Errorf("docs/architecture.md does not name %s/", group)
		}
	}
}
