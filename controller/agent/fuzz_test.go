package agent

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/controller/agent/storage"
	"github.com/pacer-vm/pacer/hypervisor"
	"github.com/pacer-vm/pacer/internal/agentapi"
	"github.com/pacer-vm/pacer/vmimages/protocol"
)

// FuzzAGuest gives a whole agent a guest that says anything on every channel it
// has. The attempt must still end, with a result that is fit to store.
func FuzzAGuest(f *testing.F) {
	const start, chunk = `{"v":1,"seq":1,"progress":0.5,"address":"10.0.0.2"}` + "\n", `{"stream":0,"offset":0,"data":"aGk="}` + "\n"
	archive := pack(f, file("out/a", "x"), file("../b", "y"))
	f.Add(start+`{"v":1,"seq":2,"exit":{"code":0},"sealed":{"logs":[2,0],"archive":4096}}`+"\n", chunk, "", archive)
	f.Add(start+`{"v":1,"seq":2,"output_bytes":9223372036854775807,"exit":{"code":1,"error":"\ud800"}}`+"\n", chunk+chunk, "pacer-guest: \xff", archive[:600])
	f.Add(strings.Repeat("{\n", 70), `{"stream":1,"offset":9223372036854775807,"data":"aGk="}`+"\n", "Kernel panic - x", []byte(nil))

	f.Fuzz(func(t *testing.T, control, log, console string, outbox []byte) {
		onRig(t, func(t *testing.T, r *rig) {
			a := r.reserved("a", 2, 0, 10*time.Second, func(g *guest) {
				if err := os.WriteFile(filepath.Join(g.Dir, storage.OutboxFile), outbox, 0o600); err != nil {
					t.Error(err)
				}
				for port, text := range map[string]string{protocol.ControlPort: control, protocol.LogPort: log, hypervisor.Console: console} {
					g.ports.Go(func() { g.say(port, text) })
				}
				g.Compute(3)
			})
			a.Spec.Outputs, a.Spec.Finish, a.Spec.Scratch = []string{"out"}, api.FinishAt, api.MiB
			r.run(a)
			var result agentapi.Result
			r.await("its result", func() (ok bool) {
				result, ok = r.result(a)
				return ok
			})
			if !(result.Progress >= 0 && result.Progress <= 1) || len(result.Reason) > 1200 || !utf8.ValidString(result.Reason+result.Signal) {
				t.Errorf("%+v", result)
			}
			for _, f := range result.Outputs {
				if !api.ValidFileName(f.Name) || f.Name != "out" && !strings.HasPrefix(f.Name, "out/") || f.Size > api.Bytes(len(outbox)) {
					t.Errorf("it has the output %+v", f)
				}
			}
			r.awaitNoGuests()
		})
	})
}
