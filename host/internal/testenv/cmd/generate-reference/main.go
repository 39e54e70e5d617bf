// Command generate-reference writes the pages under docs/reference. Run it from the top of the repository.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

func main() {
	if err := run(context.Background(), os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string) error {
	if len(args) != 1 {
		return errors.New("usage: generate-reference PATH-OF-STAGEHOST")
	}
	var flags, fields, metrics page
	if err := errors.Join(describeFlags(ctx, &flags, args[0]), describeFields(&fields), describeMetrics(&metrics)); err != nil {
		return err
	}
	return errors.Join(flags.save("flags.md"), fields.save("fields.md"), metrics.save("metrics.md"))
}

// page is Markdown.
type page struct{ lines []string }

func (p *page) paragraph(lines ...string) {
	p.lines = append(append(p.lines, ""), lines...)
}

func (p *page) table(titles ...string) {
	p.paragraph()
	p.row(titles...)
	p.lines = append(p.lines, strings.Repeat("|---", len(titles))+"|")
}

var cellText = strings.NewReplacer("|", `\|`, "\n", " ", "<", "&lt;", "*", `\*`)

func (p *page) row(cells ...string) {
	line := "|"
	for _, cell := range cells {
		line += " " + cellText.Replace(cell) + " |"
	}
	p.lines = append(p.lines, line)
}

func (p *page) save(name string) error {
	text := "<!-- make generate writes this page from the source. -->\n" + strings.Join(p.lines, "\n") + "\n"
	return os.WriteFile(filepath.Join("docs", "reference", name), []byte(text), 0o644)
}

func code(text string) string { return "`" + text + "`" }
