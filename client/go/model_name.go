package anelm

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	v1 "anelm/anelmv1"
)

// resolvePlainPath makes a name absolute if it is plainly a path, since the daemon has another
// working directory.
func resolvePlainPath(model string) string {
	first, _, _ := strings.Cut(model, "/")
	if home, err := os.UserHomeDir(); err == nil && strings.HasPrefix(model, "~/") {
		return absolute(home + model[1:])
	}
	if first == "." || first == ".." || (first != "" && strings.HasSuffix(model, "/")) {
		return absolute(model)
	}
	return model
}

// resolveModel also takes a bare name for a path if a model lies there, and no alias has the name.
func resolveModel(ctx context.Context, t *transport, model string) (string, error) {
	name := resolvePlainPath(model)
	if name == "" || filepath.IsAbs(name) || !holdsModel(name) {
		return name, nil
	}
	if !strings.Contains(name, "/") {
		list, err := unary[v1.ListAliasesResponse](ctx, t, &v1.ListAliasesRequest{})
		if err != nil {
			return "", err
		}
		if slices.ContainsFunc(list.Aliases, func(alias *v1.Alias) bool { return alias.Name == name }) {
			return name, nil
		}
	}
	return absolute(name), nil
}

// "link/.." is not the link's own folder, so the file system has the first word. But a GGUF file
// keeps its name, by which its other parts are found, even if it is a link.
func absolute(path string) string {
	if here, err := os.Getwd(); err == nil && !filepath.IsAbs(path) {
		path = here + "/" + path
	}
	resolvable, file := path, ""
	if filepath.Ext(path) == ".gguf" {
		resolvable, file = filepath.Split(path)
	}
	if resolved, err := filepath.EvalSymlinks(resolvable); err == nil {
		return filepath.Join(resolved, file)
	}
	return filepath.Clean(path)
}

// A folder of sources or results that only shares a model's name does not count.
func holdsModel(path string) bool {
	info, err := os.Stat(path)
	if err != nil {
		return false
	}
	if info.Mode().IsRegular() {
		return isWeights(path) || startsAsGGUF(path)
	}
	entries, _ := os.ReadDir(path)
	return slices.ContainsFunc(entries, func(entry os.DirEntry) bool {
		return entry.Name() == "config.json" || isWeights(entry.Name())
	})
}

func isWeights(name string) bool {
	return strings.HasSuffix(name, ".gguf") || strings.HasSuffix(name, ".safetensors")
}

// Ollama's GGUF files have no extension.
func startsAsGGUF(path string) bool {
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	magic, _ := io.ReadAll(io.LimitReader(file, 4))
	return string(magic) == "GGUF"
}
