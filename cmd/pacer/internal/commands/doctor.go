package commands

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/controller/agent"
	"github.com/pacer-vm/pacer/hypervisor"
	"github.com/pacer-vm/pacer/internal/programs"
	"github.com/pacer-vm/pacer/vmimages"
)

type health string

const (
	healthy health = "ok"
	notable health = "note" // Pacer works, but not at its best
	missing health = "missing"
)

type Finding struct {
	Name   string `json:"name"`
	Status health `json:"status"`
	Detail string `json:"detail"`
	Fix    string `json:"fix,omitempty"`
}

func (s *session) doctorCommand() *cli.Command {
	return &cli.Command{
		Name: "doctor", Usage: "check that this machine can run guests, and say how to mend it",
		Description: "Exits 125 if something is missing.", Action: s.doctor,
	}
}

func (s *session) doctor(c *cli.Context) error {
	findings := append(hostChecks(), checkKernel(c.Context), checkKVM(), checkDaemon(c.Context), checkFirewall(c.Context), checkCluster(c.Context))
	if findings[0].Status == missing { // doctor itself needs no root
		findings[0].Status = notable
	}
	type report struct {
		OK     bool      `json:"ok"`
		Checks []Finding `json:"checks"`
	}
	ok := firstMissing(findings) == nil
	if err := answer(s.console, report{ok, findings}, func() {
		var rows [][]string
		for _, f := range findings {
			if rows = append(rows, []string{string(f.Status), f.Name, f.Detail}); f.Fix != "" {
				rows = append(rows, []string{"", "", "fix: " + f.Fix})
			}
		}
		s.table(rows)
	}); err != nil || ok {
		return err
	}
	return exitCode(exitError)
}

func firstMissing(findings []Finding) error {
	for _, f := range findings {
		if f.Status == missing {
			return fmt.Errorf("%s\nfix: %s", f.Detail, f.Fix)
		}
	}
	return nil
}

func check(name, fix string, look func() (string, error)) Finding {
	detail, err := look()
	if err != nil {
		return Finding{name, missing, err.Error(), fix}
	}
	return Finding{Name: name, Status: healthy, Detail: detail}
}

func install(packages string) string {
	if _, err := exec.LookPath("apt-get"); err != nil {
		return "install your distribution's equal of " + packages
	}
	return "sudo apt-get install --no-install-recommends " + packages
}

func program(name string) func() (string, error) {
	return func() (string, error) { return programs.Find(name) }
}

// hostChecks are what an agent cannot do without. The first is root.
func hostChecks() []Finding {
	return []Finding{
		check("root", "run it with sudo", func() (string, error) {
			if os.Geteuid() != 0 {
				return "", errors.New("limiting a guest's CPU needs root")
			}
			return "running as root", nil
		}),
		check("machine", "use an x86-64 host", func() (string, error) {
			if runtime.GOARCH != "amd64" {
				return "", fmt.Errorf("guests run on x86-64 hosts, and this is %s", runtime.GOARCH)
			}
			return "x86-64", nil
		}),
		check("qemu", install("qemu-system-x86"), program("qemu-system-x86_64")),
		check("libvirt", install("libvirt-daemon-system"), program("libvirtd")),
		check("libvirt driver", install("libvirt-daemon-driver-qemu"), findDriver),
		check("qemu user", install("libvirt-daemon-system"), func() (string, error) {
			account, err := hypervisor.QEMUUser()
			if err != nil {
				return "", err
			}
			return account.Username, nil
		}),
		check("cgroups", "mount a cgroup hierarchy with the cpu controller", func() (string, error) {
			return "the cpu controller is there", hypervisor.CheckCgroups()
		}),
		check("mke2fs", install("e2fsprogs"), program("mke2fs")),
		check("qemu-img", install("qemu-utils"), program("qemu-img")),
		check("busybox", install("busybox-static"), vmimages.FindBusybox),
		check("pacer-guest", "make build, and keep bin/pacer-guest beside bin/pacer", vmimages.FindGuest),
	}
}

func findDriver() (string, error) {
	for _, lib := range []string{"/usr/lib*", "/usr/lib/*"} {
		if paths, _ := filepath.Glob(lib + "/libvirt/connection-driver/libvirt_driver_qemu.so"); paths != nil {
			return paths[0], nil
		}
	}
	return "", errors.New("libvirt's QEMU driver is not installed")
}

func checkKernel(ctx context.Context) Finding {
	return check("guest kernel", "sudo apt-get update, or elsewhere install a kernel with its modules", func() (string, error) {
		return vmimages.KernelSource(ctx, vmimages.CacheDir())
	})
}

func checkKVM() Finding {
	const emulated = "guests will be emulated: "
	if err := hypervisor.CheckKVM(); err != nil {
		return Finding{"kvm", notable, emulated + err.Error(), "turn on virtualisation, then sudo chown root:kvm /dev/kvm && sudo chmod 660 /dev/kvm"}
	}
	switch probe, probed := agent.LastProbe(vmimages.CacheDir()); {
	case !probed:
		return Finding{Name: "kvm", Status: healthy, Detail: "/dev/kvm is there; pacer dev will try a guest on it"}
	case probe.Accelerator != api.KVM:
		return Finding{"kvm", notable, emulated + probe.WhyNotKVM, "to try again, sudo rm " + filepath.Join(vmimages.CacheDir(), "probe.json")}
	}
	return Finding{Name: "kvm", Status: healthy, Detail: "a guest has booted under KVM"}
}

func checkDaemon(ctx context.Context) Finding {
	if err := hypervisor.CheckSystemDaemon(ctx); err != nil {
		return Finding{Name: "libvirtd", Status: healthy, Detail: "Pacer will start its own: " + err.Error()}
	}
	return Finding{Name: "libvirtd", Status: healthy, Detail: "Pacer will use the host's"}
}

// checkFirewall never finds anything missing: only a host that allows a network
// needs the firewall, and its agent does not start without it.
func checkFirewall(ctx context.Context) Finding {
	const refused = "--allow-network will be refused: "
	path, err := programs.Find("nft")
	if err != nil {
		return Finding{"nftables", notable, refused + err.Error(), install("nftables")}
	}
	if os.Geteuid() != 0 {
		return Finding{Name: "nftables", Status: healthy, Detail: path + "; only root may ask whether the kernel takes Pacer's rules"}
	}
	if err := hypervisor.CheckFirewall(ctx); err != nil {
		cause, _, _ := strings.Cut(err.Error(), "\n") // nft goes on to quote each rule
		return Finding{"nftables", notable, refused + cause, "use nftables 1.0.6 or later, and a kernel with CONFIG_NF_TABLES_BRIDGE"}
	}
	return Finding{Name: "nftables", Status: healthy, Detail: "tenants can be kept apart on a network"}
}

func checkCluster(ctx context.Context) Finding {
	client, err := connect()
	if err != nil {
		return Finding{Name: "cluster", Status: notable, Detail: err.Error()}
	}
	defer client.Close()
	hosts, err := client.Hosts(ctx)
	if err != nil {
		return Finding{"cluster", notable, err.Error(), "sudo pacer dev"}
	}
	return Finding{Name: "cluster", Status: healthy, Detail: fmt.Sprintf("it answers; hosts: %d", len(hosts))}
}
