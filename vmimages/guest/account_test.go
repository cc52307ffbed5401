package guest

import (
	"fmt"
	"strings"
	"syscall"
	"testing"
)

func TestAUserIsResolvedAsUnderDocker(t *testing.T) {
	const passwd = "root:x:0:0:root:/root:/bin/sh\n# a comment\nann:x:1000:100::/home/ann:/bin/sh\n"
	const groups = "root:x:0:\nusers:x:100:\nlab:x:200:bob,ann\nannex:x:300:anne\n"
	for spec, want := range map[string]string{
		"":          "0 0 [] /root",
		"ann":       "1000 100 [200] /home/ann",
		"1000":      "1000 100 [200] /home/ann",
		"ann:lab":   "1000 200 [] /home/ann",
		"ann:7":     "1000 7 [] /home/ann",
		"4242":      "4242 0 [] /",
		"4242:lab":  "4242 200 [] /",
		"bob":       `user "bob" is not in`,
		"ann:staff": `group "staff" is not in`,
	} {
		a, err := findAccount(spec, passwd, groups)
		if got := fmt.Sprint(a.Uid, a.Gid, a.Groups, " ", a.home); got != want && (err == nil || !strings.Contains(err.Error(), want)) {
			t.Errorf("%q: %s, %v; want %s", spec, got, err, want)
		}
	}
	if a, err := findAccount("", "", ""); err != nil || a.Uid != 0 || a.home != "/" {
		t.Errorf("in an image with no passwd: %+v, %v", a, err)
	}
}

func TestAStopSignalIsANameOrANumber(t *testing.T) {
	for name, want := range map[string]syscall.Signal{
		"": syscall.SIGTERM, "SIGQUIT": syscall.SIGQUIT, "int": syscall.SIGINT, "9": syscall.SIGKILL, "SIGRTMIN+3": 37, "SIGNOPE": syscall.SIGTERM,
	} {
		if got := stopSignal(name); got != want {
			t.Errorf("%q is %d, want %d", name, got, want)
		}
	}
}
