package groupcomm_test

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/copse/copse/codec"
	"github.com/copse/copse/driver"
	"github.com/copse/copse/groupcomm"
)

func (m *member) ids() (ids []string) {
	for _, other := range m.Topology().Members {
		ids = append(ids, other.ID)
	}
	return ids
}

func TestRanksFollowTheOrderOfIDs(t *testing.T) {
	want := []string{"b", "a9", "a10"}
	run(t, job{IDs: want}, func(m *member) {
		m.equal("the members", m.ids(), want)
		m.equal("the name, id, size and lead", []any{m.Name(), want[m.Rank()], m.Size(), m.IsLeader()}, []any{"g", m.id, 3, m.id == "b"})
	})
}

func TestShard(t *testing.T) {
	run(t, job{IDs: []string{"a", "b", "c"}}, func(m *member) {
		for _, c := range []struct {
			n      int
			except []string
			want   [3][2]int
		}{
			{8, nil, [3][2]int{{0, 3}, {3, 6}, {6, 8}}},
			{1, nil, [3][2]int{{0, 1}, {1, 1}, {1, 1}}},
			{-1, nil, [3][2]int{}},
			{5, []string{"b"}, [3][2]int{{0, 3}, {}, {3, 5}}},
			{5, []string{"a", "stranger", "a"}, [3][2]int{{}, {0, 3}, {3, 5}}},
			{5, []string{"c", "a"}, [3][2]int{{}, {0, 5}, {}}},
			{5, []string{"a", "b", "c"}, [3][2]int{}},
		} {
			if lo, hi := m.Shard(c.n, c.except...); [2]int{lo, hi} != c.want[m.Rank()] {
				t.Errorf("%s: Shard(%d, %q) = %d, %d, want %d", m.id, c.n, c.except, lo, hi, c.want[m.Rank()])
			}
		}
	})
}

func TestBarrierWaitsForAll(t *testing.T) {
	var arrived [2][50]atomic.Int32
	run(t, job{Tasks: 5}, func(m *member) {
		meet := func(ctx context.Context, counters []atomic.Int32) {
			for i := range counters {
				counters[i].Add(1)
				m.must(m.Barrier(ctx))
				m.equal("the arrivals", counters[i].Load(), int32(5))
			}
		}
		meet(m.ctx, arrived[0][:])
		m.must(m.Step(m.ctx, func(ctx context.Context) error {
			meet(ctx, arrived[1][:])
			return nil
		}))
	})
}

func TestDecodingReplacesTheDestination(t *testing.T) {
	type value struct {
		Count int
		Seen  map[string]bool
	}
	run(t, job{Tasks: 2}, func(m *member) {
		stale := func() value { return value{7, map[string]bool{"stale": true}} }
		mine, dst := value{Seen: map[string]bool{m.id: true}}, []groupcomm.Part[value]{{"x", stale()}, {"y", stale()}, {"z", stale()}}
		m.must(groupcomm.NewAllGather(m.Group, "x", codec.Gob[value]()).Do(m.ctx, &dst, mine))
		m.equal("the parts", dst, []groupcomm.Part[value]{
			{taskID(0), value{Seen: map[string]bool{taskID(0): true}}},
			{taskID(1), value{Seen: map[string]bool{taskID(1): true}}},
		})
	})
}

func TestGroupsRunSideBySide(t *testing.T) {
	groups := []driver.Group{
		{Name: "all"},
		{Name: "troubled"},
		{Name: "ab", Members: []string{"a", "b"}},
		{Name: "cb", Members: []string{"c", "b"}},
	}
	joins := map[string][]string{"a": {"all", "troubled", "ab"}, "b": {"all", "troubled", "ab", "cb"}, "c": {"all", "troubled", "cb"}}
	for _, link := range links() {
		runTasks(t, job{IDs: []string{"a", "b", "c"}, Groups: groups, Link: link}, func(m *member) {
			var running sync.WaitGroup
			defer running.Wait()
			for _, name := range joins[m.id] {
				running.Go(func() {
					m := m.join(name)
					op := groupcomm.NewAllReduce(m.Group, "ids", concatenation("join"))
					for range 20 {
						if name == "troubled" {
							m.fails(sumOf(m.Rank())(m.ctx, m.Group), groupcomm.ErrMismatch, `group "troubled"`)
							m.update()
							continue
						}
						var ids string
						m.must(op.Do(m.ctx, &ids, m.id))
						m.equal("the ids in "+name, ids, map[string]string{"all": "abc", "ab": "ab", "cb": "cb"}[name])
					}
				})
			}
		})
	}
}

func TestDeclaredOperators(t *testing.T) {
	declared := driver.Group{
		Name: "g", Members: []string{"z", "boss", "master"}, Leader: "boss",
		Operators: []driver.Operator{{Name: "model", Root: "master"}, {Name: "report"}},
	}
	run(t, job{IDs: declared.Members, Groups: []driver.Group{declared}}, func(m *member) {
		m.equal("the members", m.ids(), declared.Members)
		rootOf := func(name string, o ...groupcomm.Option) (string, error) {
			op, id := groupcomm.NewBroadcast(m.Group, name, codec.Gob[string](), o...), m.id
			err := op.Do(m.ctx, &id)
			if err == nil {
				m.equal("the root", op.Root(), id)
			}
			return id, err
		}
		for _, c := range []struct {
			name, root string
			options    []groupcomm.Option
		}{
			{"model", "master", nil},
			{"model", "master", []groupcomm.Option{groupcomm.Root("master")}},
			{"report", "boss", nil},
			{"report", "z", []groupcomm.Option{groupcomm.Root("z")}},
		} {
			root, err := rootOf(c.name, c.options...)
			m.must(err)
			m.equal("the sender of "+c.name, root, c.root)
		}
		_, err := rootOf("stranger")
		m.fails(err, nil, `"stranger"`, "the driver declares: model, report")
		m.update()
		_, err = rootOf("model", groupcomm.Root("z"))
		m.fails(err, nil, "its root is z here, but the driver declares master")
		m.update()
		m.must(m.Barrier(m.ctx))
	})
}
