package bench

import (
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"testing"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/tests/internal/rig"
)

// A program can be made to take any CPU time, once its cost is known.
type program struct {
	name  string
	trial int // units that take some seconds under emulation
	// spec runs so many units in each phase. Only spin has more than one.
	spec func(h host, phases ...int) api.JobSpec
}

var (
	spin = program{"spin", 2000, func(h host, phases ...int) api.JobSpec {
		binary, err := os.ReadFile(rig.Binary(h.b, "spin"))
		check(h.b, err)
		spec := api.JobSpec{Command: []string{"./spin"}, Inputs: []api.File{h.input("spin", binary)}}
		for _, units := range phases {
			spec.Command = append(spec.Command, fmt.Sprint(units))
		}
		return spec
	}}

	// realPrograms are busybox's, unmodified. Between them they use every source
	// of progress.
	realPrograms = []program{
		compressor("bzip2", 12<<20),
		compressor("gzip", 12<<20),
		{"sha256sum", 50, func(h host, units ...int) api.JobSpec {
			return api.JobSpec{
				Command: sh(`for i in $(seq %d); do sha256sum text; echo $i/%[1]d >$PACER_PROGRESS; done`, units[0]),
				Inputs:  []api.File{h.input("text", text(4<<20))},
			}
		}},
		{"awk", 50, func(_ host, units ...int) api.JobSpec {
			const script = `BEGIN { for (i = 1; i <= %d; i++) { for (j = 0; j < 10000; j++) s += j * j; print i " of " %[1]d; fflush() } }`
			return api.JobSpec{Command: []string{"awk", fmt.Sprintf(script, units[0])}, Progress: `regex:(\d+) of (\d+)`}
		}},
	}

	allPrograms = append([]program{spin}, realPrograms...)
)

func compressor(name string, trial int) program {
	return program{name, trial, func(h host, size ...int) api.JobSpec {
		return api.JobSpec{
			Command: sh("%s -c text >/dev/null", name), Progress: "input:text",
			Inputs: []api.File{h.input("text", text(size[0]))},
		}
	}}
}

func sh[T int | string](format string, value T) []string {
	return []string{"sh", "-c", fmt.Sprintf(format, value)}
}

// text is made-up words, as unevenly frequent as a language's.
func text(size int) []byte {
	rng := rand.New(rand.NewPCG(1, 1))
	words := make([][]byte, 20000)
	for i := range words {
		for range 2 + rng.IntN(8) {
			words[i] = append(words[i], byte('a'+rng.IntN(26)))
		}
		words[i] = append(words[i], ' ')
	}
	out := make([]byte, 0, size+16)
	for zipf := rand.NewZipf(rng, 1.1, 2, uint64(len(words)-1)); len(out) < size; {
		out = append(out, words[zipf.Uint64()]...)
	}
	return out[:size]
}

func (h host) input(name string, content []byte) api.File {
	blob, err := h.Upload(h.b.Context(), io.NewSectionReader(bytes.NewReader(content), 0, int64(len(content))))
	check(h.b, err)
	return api.File{Name: name, Blob: blob, Executable: true}
}

// costs are what a boot and a unit of each program cost on this machine.
type costs struct {
	boot api.CPUTime
	unit map[string]api.CPUTime
}

// calibrate runs the programs all at once, since a program costs more in a crowd.
func calibrate(b *testing.B, programs ...program) costs {
	p := costs{unit: map[string]api.CPUTime{}}
	b.Run("calibration", func(b *testing.B) {
		h := startHost(b, pacer, "")
		var jobs []*api.Job
		for _, program := range programs {
			jobs = append(jobs, h.submit(program.spec(h, program.trial)))
		}
		for i, program := range programs {
			cost := h.await(jobs[i]).CPUTime
			p.unit[program.name] = cost / api.CPUTime(program.trial)
			b.ReportMetric(float64(cost), program.name+"-s")
		}
		p.boot = h.bootCost()
		b.ReportMetric(float64(p.boot), "boot-s")
	})
	if p.boot == 0 {
		b.Fatal("nothing can be measured without the calibration")
	}
	return p
}
