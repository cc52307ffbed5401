package api

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode/utf8"
)

// Defaults of a job.
const (
	DefaultCPUs    = 1
	DefaultMemory  = 256 * MiB
	DefaultRetries = 1
	DefaultScratch = 8 * GiB
)

// Limits of a job.
const (
	MaxCPUs      = 255       // the most that QEMU gives a guest without an IOMMU
	MinMemory    = 128 * MiB // less does not boot the distribution's kernel reliably
	MaxMemory    = 4 * TiB
	MinScratch   = MiB
	MaxScratch   = TiB
	MaxWork      = CPUTime(1e9) // about 30 CPU-years
	MaxHorizon   = 366 * day    // how far ahead a deadline may lie
	MaxRetries   = 10
	MaxFiles     = 10_000    // inputs, and outputs
	MaxFileBytes = 64 * GiB  // all inputs together
	MaxArgBytes  = 128 * KiB // command and environment together
	MaxNameBytes = 255       // a job's name, or one element of a file's
	MaxListBytes = MiB       // the names of all inputs, or of all outputs
	MaxPathBytes = 1024      // a file's whole name, or a progress source
)

// MaxQueued is the most best-effort jobs that may be waiting for a host.
const MaxQueued = 10_000

// Finish says when a job should end.
type Finish string

// The ways to meet a deadline.
const (
	FinishBy Finish = "by" // never later, and earlier when the host has CPU to spare
	FinishAt Finish = "at" // just before the deadline, leaving the rest to others
)

// OnLate says what happens to a job that is still running at its deadline.
type OnLate string

// The fates of a late job.
const (
	OnLateContinue OnLate = "continue"
	OnLateKill     OnLate = "kill"
)

// OnFail says what happens when a task's program fails.
type OnFail string

// The fates of a failed task.
const (
	OnFailStop  OnFail = "stop"  // its job fails, and any other tasks are stopped
	OnFailRetry OnFail = "retry" // that happens only once it has no retry left
)

// Digest names a blob by its content: "sha256:" and 64 hexadecimal digits.
type Digest string

var digestForm = regexp.MustCompile(`^sha256:[0-9a-f]{64}$`)

// Valid reports whether d is well formed, and so safe to use in a path.
func (d Digest) Valid() bool { return digestForm.MatchString(string(d)) }

// Blob is stored content.
type Blob struct {
	Digest Digest `json:"digest"`
	Size   Bytes  `json:"size_bytes"`
}

// File is a blob with a place in a job's working directory.
type File struct {
	Name string `json:"name"`
	Blob
	Executable bool `json:"executable,omitempty"`
	Directory  bool `json:"directory,omitempty" doc:"It is an empty directory, and its blob is empty."`
}

// JobSpec is what a tenant asks for. It needs a Command, or an Image that has one.
type JobSpec struct {
	Name    string            `json:"name,omitempty"`
	Command []string          `json:"command" required:"false"`
	Env     map[string]string `json:"env,omitempty"`

	Image      string  `json:"image,omitempty" doc:"The name of an imported image. Without one the guest has busybox."`
	Entrypoint *string `json:"entrypoint,omitempty" doc:"Replaces the image's entrypoint and command. Empty means none."`
	Scratch    Bytes   `json:"scratch_bytes,omitempty" doc:"How much the program may write. 8 GiB by default."`
	Network    string  `json:"network,omitempty" doc:"A libvirt network that the operator has allowed. None by default."`

	Deadline time.Time `json:"deadline,omitzero" required:"false" doc:"Without one the job is best-effort."`
	Work     CPUTime   `json:"work_seconds,omitempty" doc:"The most CPU time that the program needs. Without it, that is predicted from the tenant's earlier jobs."`
	Finish   Finish    `json:"finish,omitempty" doc:"by (default) or at"`
	OnLate   OnLate    `json:"on_late,omitempty" doc:"continue (default) or kill"`

	OnFail OnFail `json:"on_fail,omitempty" doc:"stop (default) or retry"`

	Tasks  int     `json:"tasks,omitempty" doc:"How many copies run, each in its own guest and with this much work."`
	Stages []Stage `json:"stages,omitempty" doc:"A graph of programs. The job's own settings are then their defaults."`

	CPUs    int   `json:"cpus,omitempty"`
	Memory  Bytes `json:"memory_bytes,omitempty"`
	Retries *int  `json:"retries,omitempty" doc:"Further attempts at each task after its guest is lost, or with on_fail retry after its program fails."`

	Inputs   []File         `json:"inputs,omitempty"`
	Outputs  []string       `json:"outputs,omitempty"`
	Progress ProgressSource `json:"progress,omitempty" doc:"input:NAME or regex:EXPR. By default the program writes to $PACER_PROGRESS."`
}

// BestEffort reports whether the job has no deadline.
func (s JobSpec) BestEffort() bool { return s.Deadline.IsZero() }

// InputSize is the size of all inputs together.
func (s JobSpec) InputSize() Bytes { return TotalSize(s.Inputs) }

// TotalSize is the size of files together.
func TotalSize(files []File) Bytes {
	var total Bytes
	for _, f := range files {
		total += f.Size
	}
	return total
}

// ScratchSize is how much the program may write.
func (s JobSpec) ScratchSize() Bytes { return cmp.Or(s.Scratch, DefaultScratch) }

// WithDefaults returns s with every unset choice made.
func (s JobSpec) WithDefaults() JobSpec {
	s.Finish = cmp.Or(s.Finish, FinishBy)
	s.OnLate = cmp.Or(s.OnLate, OnLateContinue)
	s.CPUs = cmp.Or(s.CPUs, DefaultCPUs)
	s.Memory = cmp.Or(s.Memory, DefaultMemory)
	s.Retries = cmp.Or(s.Retries, new(DefaultRetries))
	return s
}

// Validate names everything that is wrong with a spec whose defaults are set.
// It does not look at the clock: a deadline in the past is a refusal, with a
// counter-offer, and not an error.
func (s JobSpec) Validate() error {
	if len(s.Stages) > 0 {
		return cmp.Or(errors.Join(s.validateTiming(), s.validateGuest(), s.validateFiles()), s.validateGraph())
	}
	if s.Tasks != 0 {
		if err := s.validateGraph(); err != nil {
			return err
		}
	}
	return errors.Join(s.validateProgram(), s.validateTiming(), s.validateGuest(), s.validateFiles(), s.validateProgress())
}

func (s JobSpec) validateProgram() error {
	words := slices.Clone(ImageConfig{}.Argv(s))
	if s.Image == "" && (len(words) == 0 || words[0] == "") {
		return errors.New("there is no command to run")
	}
	for _, key := range slices.Sorted(maps.Keys(s.Env)) {
		if key == "" || strings.Contains(key, "=") {
			return fmt.Errorf("%q is not the name of an environment variable", key)
		}
		words = append(words, key+"="+s.Env[key])
	}
	all := strings.Join(words, " ")
	if size := Bytes(len(all)); size > MaxArgBytes {
		return fmt.Errorf("the command and environment take %s; the limit is %s, so pass long text as an input", size, MaxArgBytes)
	}
	if !isText(all) {
		return errors.New("the command and environment must be UTF-8 text without NUL")
	}
	return nil
}

func (s JobSpec) validateTiming() error {
	switch {
	case s.Finish != FinishBy && s.Finish != FinishAt:
		return fmt.Errorf("finish is %q; it must be by or at", s.Finish)
	case s.OnLate != OnLateContinue && s.OnLate != OnLateKill:
		return fmt.Errorf("on-late is %q; it must be continue or kill", s.OnLate)
	case s.OnFail != "" && s.OnFail != OnFailStop && s.OnFail != OnFailRetry:
		return fmt.Errorf("on-fail is %q; it must be stop or retry", s.OnFail)
	case !(s.Work >= 0 && s.Work <= MaxWork): // also catches NaN
		return fmt.Errorf("work must be from 0 to %s of CPU time", MaxWork)
	case s.BestEffort() && s.Finish == FinishAt:
		return errors.New("--finish at needs a --deadline")
	case s.BestEffort() && s.OnLate == OnLateKill:
		return errors.New("--on-late kill needs a --deadline")
	}
	return nil
}

func (s JobSpec) validateGuest() error {
	switch {
	case len(s.Name) > MaxNameBytes:
		return fmt.Errorf("the name is %d bytes long; the limit is %d", len(s.Name), MaxNameBytes)
	case s.CPUs < 1 || s.CPUs > MaxCPUs:
		return fmt.Errorf("cpus is %d; it must be from 1 to %d", s.CPUs, MaxCPUs)
	case s.Memory < MinMemory || s.Memory > MaxMemory:
		return fmt.Errorf("memory is %s; it must be from %s to %s", s.Memory, MinMemory, MaxMemory)
	case s.Retries == nil || *s.Retries < 0 || *s.Retries > MaxRetries:
		return fmt.Errorf("retries must be from 0 to %d", MaxRetries)
	case s.ScratchSize() < MinScratch || s.Scratch > MaxScratch:
		return fmt.Errorf("scratch is %s; it must be from %s to %s", s.Scratch, MinScratch, MaxScratch)
	case len(s.Network) > MaxNameBytes:
		return fmt.Errorf("the network's name is %d bytes long; the limit is %d", len(s.Network), MaxNameBytes)
	case s.Image != "":
		return ValidateImageName(s.Image)
	}
	return nil
}

func (s JobSpec) validateFiles() error {
	if err := validateNames("input", s.inputNames()); err != nil {
		return err
	}
	for _, f := range s.Inputs {
		if !f.Digest.Valid() || f.Size < 0 || f.Size > MaxFileBytes {
			return fmt.Errorf("input %q needs the digest and size that its upload returned", f.Name)
		}
	}
	if size := s.InputSize(); size > MaxFileBytes {
		return fmt.Errorf("the inputs take %s; the limit is %s", size, MaxFileBytes)
	}
	return validateNames("output", s.Outputs)
}

func (s JobSpec) inputNames() []string {
	names := make([]string, len(s.Inputs))
	for i, f := range s.Inputs {
		names[i] = f.Name
	}
	return names
}

// validateNames checks that names can all be files below one directory.
func validateNames(kind string, names []string) error {
	if len(names) > MaxFiles {
		return fmt.Errorf("there are %d %ss; the limit is %d", len(names), kind, MaxFiles)
	}
	if size := Bytes(len(strings.Join(names, ""))); size > MaxListBytes {
		return fmt.Errorf("the names of the %ss take %s; the limit is %s, so pack them into one", kind, size, MaxListBytes)
	}
	seen := make(map[string]bool, len(names))
	for _, name := range names {
		tooLong := func(element string) bool { return len(element) > MaxNameBytes }
		switch {
		case !fs.ValidPath(name) || name == "." || !isText(name):
			return fmt.Errorf("%s %q must be a plain path inside the working directory, such as out/result.txt", kind, name)
		case len(name) > MaxPathBytes || slices.ContainsFunc(strings.Split(name, "/"), tooLong):
			return fmt.Errorf("the name of %s %.40q... is too long: the limit is %d bytes, and %d between slashes",
				kind, name, MaxPathBytes, MaxNameBytes)
		case seen[name]:
			return fmt.Errorf("two %ss are named %q", kind, name)
		}
		seen[name] = true
	}
	for _, name := range names {
		for dir := path.Dir(name); dir != "."; dir = path.Dir(dir) {
			if seen[dir] {
				return fmt.Errorf("%s %q lies inside %s %q", kind, name, kind, dir)
			}
		}
	}
	return nil
}

func isText(s string) bool { return utf8.ValidString(s) && !strings.Contains(s, "\x00") }
