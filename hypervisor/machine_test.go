package hypervisor

import (
	"fmt"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
)

func allCPUs(t *testing.T) []int {
	t.Helper()
	all, err := parseCPUSet("")
	if err != nil || len(all) < runtime.NumCPU() {
		t.Fatalf("all CPUs are %v, %v; this process alone has %d", all, err, runtime.NumCPU())
	}
	slices.Sort(all)
	return all
}

func TestACPUSetNamesEachCPUOnceAndInOrder(t *testing.T) {
	all := allCPUs(t)
	first, n := all[0], 1
	for n < len(all) && all[n] == first+n { // CPUs that are offline leave gaps
		n++
	}
	last := all[n-1]
	for list, want := range map[string][]int{
		fmt.Sprint(last):                                 {last},
		fmt.Sprintf("%d-%d", first, first):               {first},
		fmt.Sprintf("%d-%d", first, last):                all[:n],
		fmt.Sprintf("%d,%d-%d,%[2]d", last, first, last): all[:n],
	} {
		if got, err := parseCPUSet(list); err != nil || !slices.Equal(got, want) {
			t.Errorf("%s: %v, %v; want %v", list, got, err, want)
		}
	}
}

func TestThreadsOfOneCoreCountAsOneCore(t *testing.T) {
	apart, adjacent := []string{"0,2", "1,3", "0,2", "1,3"}, []string{"0-1", "0-1", "2-3", "2-3"}
	for name, c := range map[string]struct {
		siblings []string // of each CPU
		cpuset   []int
		want     int
	}{
		"one thread a core":       {[]string{"0", "1", "2", "3"}, []int{0, 1, 2, 3}, 4},
		"two threads a core":      {apart, []int{0, 1, 2, 3}, 2},
		"one thread of each core": {apart, []int{2, 3}, 2},
		"both threads of one":     {adjacent, []int{2, 3}, 1},
		"a core and a half":       {adjacent, []int{0, 1, 3}, 2},
		"cores of two kinds":      {[]string{"0-1", "0-1", "2", "3"}, []int{0, 1, 2, 3}, 3},
		"no topology":             {nil, []int{0, 1, 2}, 3},
	} {
		sysfs := fstest.MapFS{}
		for cpu, list := range c.siblings {
			sysfs[fmt.Sprintf("devices/system/cpu/cpu%d/topology/thread_siblings_list", cpu)] = &fstest.MapFile{Data: []byte(list + "\n")}
		}
		if got := countCores(sysfs, c.cpuset); got != c.want {
			t.Errorf("%s: %d cores, want %d", name, got, c.want)
		}
	}
}

func TestAMalformedCPUSetIsRefusedWithAnExample(t *testing.T) {
	for _, list := range []string{"all", ",", "-", "-1", "0-", "1-0", "0-1-2", "0 1", "0.5", "^0"} {
		if got, err := parseCPUSet(list); err == nil || !strings.Contains(err.Error(), "such as 0-3,8") {
			t.Errorf("%q: %v, %v", list, got, err)
		}
	}
}

func TestACPUSetBeyondTheMachineIsRefusedWithItsSize(t *testing.T) {
	all := allCPUs(t)
	for _, list := range []string{fmt.Sprint(slices.Max(all) + 1), "0-9000000000000"} {
		if got, err := parseCPUSet(list); err == nil || !strings.Contains(err.Error(), fmt.Sprintf("has %d CPUs", len(all))) {
			t.Errorf("%s: %v, %v", list, got, err)
		}
	}
}
