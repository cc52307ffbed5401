package host

import (
	"testing"
	"time"
)

func TestASlowAnswerDoesNotMoveTheClock(t *testing.T) {
	c, now := newClock(), time.Now()
	if moved := c.Sync(now, now.Add(5*time.Second), now.Add(time.Second)); moved != 0 {
		t.Errorf("it moved by %v", moved)
	}
}

func TestTheLeadersTimeOutlastsTheAgent(t *testing.T) {
	c, dir, now := newClock(), t.TempDir(), time.Now()
	c.Sync(now, now, now.Add(-time.Hour))
	if err := c.Save(dir); err != nil {
		t.Fatal(err)
	}
	if off := LoadClock(dir).now().Sub(c.now()); off.Abs() > time.Minute {
		t.Errorf("the next agent is off by %v", off)
	}
}
