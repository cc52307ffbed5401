package state

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/internal/agentapi"
)

// keptRuns is how many runs of a job its history remembers.
const keptRuns = 8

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

func (s *State) do(index uint64, version int, cmd Command) (changed []api.HostID, err error) {
	c := s.begin(index, cmd.At)
	c.version = version
	defer c.txn.Abort()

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
		c.removeTenant(cmd.RemoveTenant)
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
		entry.ID, entry.At = api.AuditID(cmd.At, index), cmd.At
		put(c, audit, entry)
	}
	c.txn.Commit()
	return *c.told, nil
}

func put[Record any](c change, table string, record Record) { must(0, c.txn.Insert(table, &record)) }

func (c change) live(id api.JobID) (Job, bool) {
	job, found := c.Job(id)
	return job, found && !job.State.Final()
}

func (c change) current(id agentapi.AttemptID) (Job, bool) {
	job, live := c.live(id.Job)
	return job, live && job.Attempt == id.Number && job.Host != ""
}

func (c change) submit(job Job, p *Plan) error {
	_, sameID := c.Job(job.ID)
	if _, sameKey := c.JobByKey(job.Tenant, job.Key); sameID || sameKey {
		return ErrStale
	}
	job.Order, job.State, job.SubmittedAt, job.Attempt = c.index, api.Queued, c.at, 1
	if p != nil {
		job, _ = p.applied(job) // now, so that it is stored once
	}
	c.putJob(job)
	return nil
}

func (c change) plan(p Plan) error {
	host, found := c.Host(p.Host)
	if !found || host.Plans != p.After {
		return ErrStale
	}
	c.replan(host)

	for _, id := range slices.AppendSeq([]api.JobID{p.Assign}, maps.Keys(p.Reservations)) { // each is its own record, so order does not matter
		if job, live := c.live(id); live {
			if job, changed := p.applied(job); changed {
				c.putJob(job)
			}
		}
	}
	return nil
}

// applied returns a job as p leaves it.
func (p Plan) applied(job Job) (_ Job, changed bool) {
	reservation, reserved := p.Reservations[job.ID]
	if job.ID == p.Assign && job.Host == "" {
		job.Host, job.Placement, job.AtRisk, changed = p.Host, p.Placement, job.Deadline != nil && !reserved, true
	}
	if reserved && job.Host == p.Host && (job.Reservation == nil || !job.Reservation.Equal(reservation)) {
		job.Reservation, changed = &reservation, true
	}
	return job, changed
}

func (c change) extend(e Extension) error {
	job, live := c.live(e.Job)
	if !live {
		return ErrStale
	}
	job.Deadline, job.Spec.Deadline, job.AtRisk, job.Overdue = &e.Deadline, e.Deadline, false, false
	c.putJob(job)
	return nil
}

func (c change) update(u Update) {
	if job, ok := c.current(u.AttemptID); ok {
		before := job
		job.State, job.Attempts, job.AtRisk, job.Suspended = api.Starting, u.Number, u.AtRisk, u.Suspended
		if !u.StartedAt.IsZero() {
			job.State, job.StartedAt = api.Running, &u.StartedAt
		}
		if c.putJob(job); job.Task != nil {
			c.taskStarted(before, job)
		}
	}
}

func (c change) stop(s Stop) {
	if job, live := c.live(s.Job); live {
		if job.Reason, job.Usage = s.Reason, s.Usage; s.Logs != nil {
			job.Logs = withLogs(job, s.Logs)
		}
		c.end(job, s.State)
	}
}

func (c change) finish(r agentapi.Result) {
	job, ok := c.current(r.AttemptID)
	if !ok {
		return
	}
	before := job
	job.Attempts, job.Reason, job.Usage, job.Outputs = r.Number, r.Reason, r.Usage, r.Outputs
	if !r.StartedAt.IsZero() {
		job.StartedAt = &r.StartedAt
	}
	if job.Logs = withLogs(job, r.Logs); job.Task != nil {
		c.taskStarted(before, job)
	}

	switch {
	case retries(job, r) && job.MayRetry():
		c.requeue(job)
	case r.Ending == agentapi.Exited:
		job.ExitCode, job.Signal, job.OutOfMemory = &r.ExitCode, r.Signal, r.OutOfMemory
		if r.ExitCode != 0 || r.Incomplete {
			c.end(job, api.Failed)
			return
		}
		job.Progress = 1
		if job.Lease == nil {
			c.learn(job, r)
		}
		c.end(job, api.Succeeded)
	case r.Ending == agentapi.Vanished:
		c.end(job, api.Lost)
	default:
		c.end(job, api.Failed)
	}
}

// withLogs returns a job's logs with those of its present attempt added.
func withLogs(job Job, streams map[api.Stream]api.Blob) map[int]map[api.Stream]api.Blob {
	logs := map[int]map[api.Stream]api.Blob{job.Attempt: streams}
	maps.Copy(logs, job.Logs)
	return logs
}

// requeue gives up a job's place. The next attempt must be admitted afresh.
func (c change) requeue(job Job) {
	job.Attempt++
	c.unplace(job)
}

func (c change) unplace(job Job) {
	c.tell(job.Host)
	job.Recall, job.Doubtful = 0, false
	job.State, job.Host, job.Reservation, job.StartedAt = api.Queued, "", nil, nil
	job.Usage, job.Suspended, job.Placement = api.Usage{}, false, nil
	c.putJob(job)
}

func (c change) end(job Job, state api.State) {
	job.State, job.FinishedAt, job.Reservation, job.Suspended = state, &c.at, nil, false
	if job.Deadline != nil && job.Lease == nil {
		job.OnTime = new(job.ExitCode != nil && !job.Late())
		job.AtRisk = job.AtRisk && !*job.OnTime
	}
	before, _ := c.Job(job.ID)
	c.storeJob(before, job)
	if c.tell(job.Host); job.Split() { // now that its tasks can see that it has ended
		summed := c.endTasks(job)
		c.storeJob(job, summed)
		job = summed
	}
	if c.notice(&before, &job); job.Task != nil {
		c.taskEnded(job)
	}
}

func (c change) collect(old Collection) {
	for _, id := range old.Jobs {
		if job, found := c.Job(id); found && job.State.Final() {
			c.dropJob(job)
		}
	}
	for _, signature := range old.Histories {
		must(c.txn.DeleteAll(histories, byID, signature))
	}
	for _, key := range old.Runs {
		must(c.txn.DeleteAll(runs, byID, key))
	}
	for _, key := range old.Outages {
		must(c.txn.DeleteAll(outages, byID, key))
	}
	for _, id := range old.Events {
		must(c.txn.DeleteAll(events, byID, id))
	}
	for _, key := range old.Days {
		must(c.txn.DeleteAll(days, byID, key))
	}
	for _, id := range old.Audit {
		must(c.txn.DeleteAll(audit, byID, id))
	}
}

func (c change) learn(job Job, r agentapi.Result) {
	earlier := c.History(job.Signature).Runs
	latest := slices.Concat(earlier[max(0, len(earlier)-keptRuns+1):], []api.CPUTime{r.CPUTime})
	put(c, histories, History{job.Signature, latest, r.Curve, job.Staged, r.Boot, c.at})
}
