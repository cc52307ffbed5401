package state

import (
	"cmp"
	"time"

	"github.com/pacer-vm/pacer/api"
)

// change is a command being applied.
type change struct {
	View
	index     uint64
	at        time.Time
	version   int // of the command; 0 if it is none
	told      *[]api.HostID
	announced *int
}

func (s *State) begin(index uint64, at time.Time) change {
	return change{View{s.db.Txn(true)}, index, at, 0, new([]api.HostID), new(int)}
}

// Apply carries out the command at an index of the log, whole or not at all. A
// command about a job that has ended, or an attempt that is not current, does
// nothing: that is what keeps final states final.
func (s *State) Apply(index uint64, data []byte) error {
	e, err := decode(data)
	if err == nil {
		_, err = s.do(index, e.Version, e.Command)
	}
	return err
}

// Do is Apply for a command that has not been encoded. It returns the hosts that
// it has changed. It is for forks, where no decision reads events, so it leaves none.
func (s *State) Do(index uint64, cmd Command) (changed []api.HostID, err error) {
	return s.do(index, 0, cmd)
}

func (s *State) do(logIndex uint64, version int, cmd Command) (changed []api.HostID, err error) {
	c := s.begin(logIndex, cmd.At)
	defer c.txn.Abort()
	c.version = version
	c.index += c.indexOffset()
	if cmd.Restore == nil {
		c.dropParts()
	}

	switch {
	case cmd.AddToken != nil:
		put(c, tokens, *cmd.AddToken)
	case cmd.Register != nil:
		host, _ := c.Host(cmd.Register.Host)
		host.ID, host.Machine = cmd.Register.Host, cmd.Register.Machine
		if cmd.Register.Joins {
			host.JoinedAt = c.at
		}
		c.replan(host)
	case cmd.SetHost != nil:
		c.setHost(*cmd.SetHost)
	case cmd.Recall != nil:
		c.recall(*cmd.Recall)
	case cmd.SetTenant != nil:
		put(c, tenants, *cmd.SetTenant)
	case cmd.RemoveTenant != "":
		c.removeTenant(cmd.RemoveTenant, version > 3) // as the servers that applied it then did
	case cmd.Submit != nil:
		err = c.submit(*cmd.Submit, cmd.Plan)
	case cmd.Extend != nil:
		err = c.extend(*cmd.Extend)
	case cmd.Update != nil:
		c.update(*cmd.Update)
	case cmd.Finish != nil:
		c.finish(*cmd.Finish)
	case cmd.Stop != nil:
		c.stop(*cmd.Stop)
	case cmd.KeepLog != nil:
		c.keepLog(*cmd.KeepLog)
	case cmd.Restore != nil:
		err = c.restore(logIndex, *cmd.Restore)
	case cmd.Recover:
		c.recover()
	case cmd.AddImage != nil:
		put(c, images, *cmd.AddImage)
	case cmd.RemoveImage != nil:
		must(c.txn.DeleteAll(images, byID, cmd.RemoveImage.Tenant, cmd.RemoveImage.Name))
	case cmd.Overdue != nil:
		c.overdue(cmd.Overdue)
	case cmd.Collect != nil:
		c.collect(*cmd.Collect)
	}
	if cmd.Steer != nil {
		c.steer(*cmd.Steer)
	}
	for _, task := range cmd.Tasks {
		c.addTask(task)
	}
	if err == nil && cmd.Plan != nil {
		err = c.plan(*cmd.Plan)
	}
	for _, plan := range cmd.Plans {
		err = cmp.Or(err, c.plan(plan))
	}
	if err != nil {
		return nil, err
	}
	for _, run := range cmd.Runs {
		put(c, runs, run)
	}
	for _, outage := range cmd.Outages {
		put(c, outages, outage)
	}
	if cmd.Audit != nil {
		entry := *cmd.Audit
		entry.ID, entry.At = api.AuditID(cmd.At, c.index), cmd.At
		put(c, audit, entry)
	}
	c.txn.Commit()
	return *c.told, nil
}

func put[Record any](c change, table string, record Record) { must(0, c.txn.Insert(table, &record)) }

func (c change) collect(old Collection) {
	for _, id := range old.Jobs {
		if job, found := c.Job(id); found && job.State.Final() {
			c.dropJob(job)
		}
	}
	for table, keys := range map[string][]string{ // each is its own table, so order does not matter
		histories: old.Histories, runs: old.Runs, outages: old.Outages, events: old.Events, days: old.Days, audit: old.Audit,
	} {
		for _, key := range keys {
			must(c.txn.DeleteAll(table, byID, key))
		}
	}
}
