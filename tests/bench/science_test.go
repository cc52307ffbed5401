package bench

import (
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/tests/internal/debian"
	"github.com/pacer-vm/pacer/vmimages/pack"
)

// importImage does what pacer image import does.
func (h host) importImage(name, source string) {
	packed, err := pack.Pack(h.b.Context(), source, h.b.TempDir(), func(string, api.Bytes, api.Bytes) {})
	check(h.b, err)
	file, err := os.Open(packed.Path)
	check(h.b, err)
	defer file.Close()
	size, err := file.Seek(0, io.SeekEnd)
	check(h.b, err)
	blob, err := h.Upload(h.b.Context(), io.NewSectionReader(file, 0, size))
	check(h.b, err)
	_, err = h.ImportImage(h.b.Context(), name, api.Root{Format: packed.Format, Blob: blob, Config: packed.Config})
	check(h.b, err)
}

// proteins returns a database of random sequences, and queries that are some of
// them with a fifth of their residues changed.
func proteins(known, asked int) (database, queries []byte) {
	const residues, length = "ACDEFGHIKLMNPQRSTVWY", 300
	rng := rand.New(rand.NewPCG(2, 2))
	change := func(sequence []byte, places []int) []byte {
		for _, place := range places {
			sequence[place] = residues[rng.IntN(len(residues))]
		}
		return sequence
	}
	var sequences [][]byte
	for i := range known {
		sequences = append(sequences, change(make([]byte, length), rng.Perm(length)))
		database = fmt.Appendf(database, ">p%d\n%s\n", i, sequences[i])
	}
	for i := range asked {
		queries = fmt.Appendf(queries, ">q%d\n%s\n", i, change(bytes.Clone(sequences[i%known]), rng.Perm(length)[:length/5]))
	}
	return database, queries
}

// BenchmarkScience paces Debian's own builds of two programs, and runs the same
// files natively in a chroot.
func BenchmarkScience(b *testing.B) {
	const runs = 2
	archive, native := debian.Root(b, "ncbi-blast+", "xz-utils"), b.TempDir()
	check(b, exec.CommandContext(b.Context(), "tar", "-xf", archive, "-C", native).Run())
	h := startHost(b, pacer, "")
	h.importImage("science", archive)
	database, queries := proteins(30, 300)

	t := table{{"Program", "CPU time", "Allowed", "From its deadline, first and second run", "Output"}}
	for _, c := range []struct {
		title, script, follow string
		cpus                  int
		inputs                map[string][]byte
	}{
		{"BLAST", "makeblastdb -in db.fa -dbtype prot && blastp -db db.fa -query queries.fa -outfmt 6 -out result", "queries.fa", 1,
			map[string][]byte{"db.fa": database, "queries.fa": queries}},
		{"`xz -T2`", "xz -T2 -1 <text >result", "text", 2, map[string][]byte{"text": text(60 << 20)}},
	} {
		spec := api.JobSpec{
			Image: "science", Command: sh("%s", c.script), CPUs: c.cpus, Memory: 512 * api.MiB,
			Outputs: []string{"result"}, Progress: api.ProgressSource("input:" + c.follow),
		}
		for name, content := range c.inputs {
			spec.Inputs = append(spec.Inputs, h.input(name, content))
			check(b, os.WriteFile(filepath.Join(native, name), content, 0o644))
		}
		check(b, exec.CommandContext(b.Context(), "chroot", native, "sh", "-c", c.script).Run())
		want, err := os.ReadFile(filepath.Join(native, "result"))
		check(b, err)

		cost := h.await(h.submit(spec)).CPUTime
		allowed, verdict := (2*cost/api.CPUTime(c.cpus) + 20).At(1).Round(time.Second), "identical to a native run"
		var distances []string
		for run := range runs {
			// The name keeps the trial out of its history, and the variable makes the two runs differ as on fresh data.
			spec.Name, spec.Env = c.follow, map[string]string{"RUN": fmt.Sprint(run)}
			spec.Work, spec.Finish, spec.Deadline = cost*overstated, api.FinishAt, time.Now().Add(allowed)
			job := h.await(h.submit(spec))
			var got bytes.Buffer
			check(b, h.Output(b.Context(), job.ID, job.Outputs[0], &got))
			if !bytes.Equal(got.Bytes(), want) || len(want) == 0 {
				verdict = "**differs** from a native run"
			}
			spare := job.Deadline.Sub(*job.FinishedAt)
			distances = append(distances, percent(spare.Abs().Seconds()/allowed.Seconds(), 2)+map[bool]string{false: " early", true: " late"}[job.Late()])
			fmt.Printf("%s: used %s of %s, %v to spare\n", c.title, job.CPUTime, spec.Work, spare)
		}
		t.add(c.title, cost.String(), api.FormatDuration(allowed), strings.Join(distances, ", "), verdict)
	}
	publish(b, "science", t, 2)
}
