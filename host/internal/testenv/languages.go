package testenv

import (
	"context"
	"errors"
	"os"
	"path/filepath"

	"github.com/stagehost/stagehost/host/internal/project"
)

// CheckLanguage says why the repository's plugins in a language cannot be built here.
func CheckLanguage(ctx context.Context, language project.Language) error {
	if err := language.CheckToolchain(ctx); err != nil || language != project.TypeScript {
		return err
	}
	// Builds that run side by side would each install them.
	if _, err := os.Stat(filepath.Join(Root(), "node_modules")); err != nil {
		return errors.New("npm's packages are not installed; run make npm-packages")
	}
	return nil
}

func isGo(dir string) bool {
	language, _ := project.LanguageOf(dir)
	return language == project.Go || language == ""
}

func buildProject(ctx context.Context, dir, output string) ([]byte, error) {
	builder := project.Builder{Dir: dir}
	if _, err := builder.Build(ctx, output); err != nil {
		return nil, err
	}
	return os.ReadFile(output)
}
