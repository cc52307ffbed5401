package layout

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

func text(t *testing.T, file string) string {
	t.Helper()
	content, err := os.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}

func TestEveryLinkInTheManualLeadsSomewhere(t *testing.T) {
	t.Chdir("../..")
	pages, err := filepath.Glob("docs/*.md")
	if err != nil {
		t.Fatal(err)
	}
	link := regexp.MustCompile(`\]\(([^)#]*)#?([^)]*)\)`)
	for _, page := range append(pages, "README.md") {
		for _, match := range link.FindAllStringSubmatch(text(t, page), -1) {
			target, anchor := page, match[2]
			if match[1] != "" {
				target = filepath.Join(filepath.Dir(page), match[1])
			}
			heading := regexp.MustCompile(`(?im)^#+ ` + strings.ReplaceAll(anchor, "-", `\W+`) + `\W*$`)
			if _, err := os.Stat(target); err != nil {
				t.Errorf("%s: %v", page, err)
			} else if anchor != "" && !heading.MatchString(text(t, target)) {
				t.Errorf("%s: %s has no heading for #%s", page, target, anchor)
			}
		}
	}
}

func TestTheReferenceNamesEveryCommandSettingAndRoute(t *testing.T) {
	t.Chdir("../..")
	reference := text(t, "docs/reference.md")
	for listed, named := range map[string]string{
		`command pacer (\w+)`:                    "`$1`",
		`command pacer (\w+) (\w+)`:              "(?m)^. `$1` .*`$2`",
		`flag pacer (?:server|agent) (--[\w-]+)`: "`$1`",
		`route \w+ /v1(/\w+).*`:                  "`$1`",
	} {
		for _, match := range regexp.MustCompile("(?m)^"+listed+"$").FindAllString(text(t, "cmd/pacer/testdata/interface.txt"), -1) {
			if !regexp.MustCompile(regexp.MustCompile(listed).ReplaceAllString(match, named)).MatchString(reference) {
				t.Errorf("the reference lacks the %s", match)
			}
		}
	}
}
