package hypervisor

import (
	"context"
	"time"

	"github.com/digitalocean/go-libvirt"
	"libvirt.org/go/libvirtxml"
)

// period is the time over which a quota is counted. Every write of a quota
// refills it, and a shorter period would soften that, but at 20 ms an emulated
// guest does about a third less work with each CPU-second.
const period = 100 * time.Millisecond

// quota is in microseconds per period. libvirt wants at least 1000, takes a
// negative number as no limit, and silently ignores 0.
func (l Limits) quota() int64 {
	if l.Quota <= 0 {
		return -1
	}
	return max(1000, int64(float64(l.Quota)*float64(period.Microseconds())))
}

// shares stays in the range that is valid on both cgroup v1 and v2, to which
// libvirt passes it unscaled.
func (l Limits) shares() uint { return uint(min(max(l.Shares, 2), 10000)) }

// tuning uses the global quota, which covers QEMU's own threads too.
func (l Limits) tuning() *libvirtxml.DomainCPUTune {
	return &libvirtxml.DomainCPUTune{
		Shares:       &libvirtxml.DomainCPUTuneShares{Value: l.shares()},
		GlobalPeriod: &libvirtxml.DomainCPUTunePeriod{Value: uint64(period.Microseconds())},
		GlobalQuota:  &libvirtxml.DomainCPUTuneQuota{Value: l.quota()},
	}
}

// SetLimits changes a guest's limits. It writes only those that differ from the
// last it wrote: a quota would be refilled, and under systemd shares cost a
// D-Bus call.
func (h *Libvirt) SetLimits(ctx context.Context, name string, l Limits) error {
	d := h.domain(name)
	return d.call(ctx, func(conn *libvirt.Libvirt, handle libvirt.Domain) error {
		var params []libvirt.TypedParam
		if d.limits == nil || l.quota() != d.limits.quota() {
			params = append(params, libvirt.TypedParam{Field: libvirt.DomainSchedulerGlobalQuota, Value: *libvirt.NewTypedParamValueLlong(l.quota())})
		}
		if d.limits == nil || l.shares() != d.limits.shares() {
			params = append(params, libvirt.TypedParam{Field: libvirt.DomainSchedulerCPUShares, Value: *libvirt.NewTypedParamValueUllong(uint64(l.shares()))})
		}
		if len(params) == 0 {
			return nil
		}
		d.limits = nil // unknown, if the call fails
		if err := conn.DomainSetSchedulerParametersFlags(handle, params, uint32(libvirt.DomainAffectLive)); err != nil {
			return err
		}
		d.limits = &l
		return nil
	})
}
