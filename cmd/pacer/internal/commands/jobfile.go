package commands

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/pacer-vm/pacer/internal/yamlfile"
)

// jobFileVersion is the newest format of a job file.
const jobFileVersion = 1

func jobFileName(c *cli.Context) string {
	if name := c.String("file"); name != "-" {
		return name
	}
	return "stdin"
}

// jobFileDir is where a file's paths start. A pipe is in no directory.
func jobFileDir(name string) string {
	if info, err := os.Stat(name); err != nil || !info.Mode().IsRegular() || name == "/dev/stdin" {
		return "."
	}
	return filepath.Dir(name)
}

// readJobFile applies what the file says and the flags do not override.
func (d *draft) readJobFile(c *cli.Context, settings []setting) error {
	root, err := loadJobFile(c)
	if err != nil {
		return err
	}
	dir := jobFileDir(c.String("file"))
	fields := []yamlfile.Field{{Names: []string{"command"}, Read: d.readCommand}, {
		Names: []string{"stages"}, Read: func(v yamlfile.Value) error { return d.readStages(v, dir, settings) },
	}}
	for _, s := range settings {
		fields = append(fields, s.field(d, dir, s.flagged(c)))
	}
	return root.VersionedFields(jobFileVersion, fields...)
}

func loadJobFile(c *cli.Context) (yamlfile.Value, error) {
	if c.String("file") == "-" {
		return yamlfile.Read(jobFileName(c), interruptible(c))
	}
	file, err := os.Open(c.String("file"))
	if err != nil {
		return yamlfile.Value{}, fmt.Errorf("reading the job file: %w", err)
	}
	defer file.Close()
	return yamlfile.Read(jobFileName(c), file)
}

// interruptible returns stdin as a reader that Ctrl-C ends. Nothing can end a
// read of a terminal, so the copy may last until the program exits.
func interruptible(c *cli.Context) io.Reader {
	r, w := io.Pipe()
	stop := context.AfterFunc(c.Context, func() { w.CloseWithError(c.Err()) })
	go func() {
		defer stop()
		_, err := io.Copy(w, c.App.Reader)
		w.CloseWithError(err)
	}()
	return r
}

func (d *draft) readCommand(v yamlfile.Value) error {
	if v.Kind == yamlfile.List {
		return eachWord(v.Items(), func(word string) error { d.Command = append(d.Command, word); return nil })
	}
	return eachWord([]yamlfile.Value{v}, func(script string) error {
		if strings.TrimSpace(script) == "" {
			return errors.New("command is empty; write one, or remove it")
		}
		d.Command = []string{"sh", "-c", script}
		return nil
	})
}

// field is s as a key of a file in dir. A value that a flag overrides is not
// applied, so it may name a file or a variable that is not there.
func (s setting) field(d *draft, dir string, flagged []string) yamlfile.Field {
	keys := []string{s.name}
	if s.shape == nameList || s.shape == pathList {
		keys = []string{s.name + "s", s.name}
	}
	set := func(text string) (err error) {
		if slices.ContainsFunc(flagged, func(flag string) bool { return s.shape != pairList || keyOf(flag) == keyOf(text) }) {
			return nil
		}
		if s.shape == pathList {
			if text, err = resolvePath(dir, text); err != nil {
				return err
			}
		}
		return s.set(d, s.name, text)
	}
	return yamlfile.Field{Names: keys, Read: func(v yamlfile.Value) error {
		switch s.shape {
		case oneValue:
			return eachWord([]yamlfile.Value{v}, set)
		case pairList:
			return eachPair(v, set)
		default:
			return eachWord(v.Items(), set)
		}
	}}
}

// eachWord passes on the text of each value, and gives every fault its line.
func eachWord(values []yamlfile.Value, use func(string) error) error {
	var faults []error
	for _, v := range values {
		word, err := v.Word()
		if err == nil {
			err = located(v, use(word))
		}
		faults = append(faults, err)
	}
	return errors.Join(faults...)
}

// eachPair passes on K=V, or K alone for a key without a value.
func eachPair(v yamlfile.Value, use func(string) error) error {
	if v.Kind != yamlfile.Mapping {
		seen := map[string]bool{}
		return eachWord(v.Items(), func(pair string) error {
			if seen[keyOf(pair)] {
				return fmt.Errorf("%s is set twice; keep one", keyOf(pair))
			}
			seen[keyOf(pair)] = true
			return use(pair)
		})
	}
	return v.Pairs(func(key, value yamlfile.Value) error {
		switch {
		case strings.Contains(key.Text, "="):
			return key.Errorf("a variable's name cannot have = in it; write %s: VALUE", keyOf(key.Text))
		case value.Kind == yamlfile.Null:
			return located(key, use(key.Text))
		}
		return eachWord([]yamlfile.Value{value}, func(text string) error { return use(key.Text + "=" + text) })
	})
}

func keyOf(pair string) string {
	key, _, _ := strings.Cut(pair, "=")
	return key
}

func located(v yamlfile.Value, err error) error {
	if err == nil {
		return nil
	}
	return v.Errorf("%w", err)
}

// resolvePath expands ~/, as the shell would have for a flag.
func resolvePath(dir, path string) (string, error) {
	switch below, inHome := strings.CutPrefix(path, "~/"); {
	case path == "": // which would send all of dir
		return "", errors.New("a path is empty; write one, or remove it")
	case inHome:
		home, err := os.UserHomeDir()
		return filepath.Join(home, below), err
	case filepath.IsAbs(path):
		return path, nil
	}
	return filepath.Join(dir, path), nil
}
