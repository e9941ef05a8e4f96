//! The wakers that tasks are given. They stand in for glommio's, for two reasons: the thread must know when no task
//! can run, and a wake from another thread must take no lock, and no system call unless this one may be asleep.

use std::cell::{Cell, RefCell};
use std::io;
use std::os::fd::{AsRawFd, RawFd};
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering, fence};
use std::task::{Wake, Waker};

use crossbeam_queue::SegQueue;
use nix::sys::eventfd::{EfdFlags, EventFd};
use slab::Slab;

thread_local! {
    /// How a waker finds out that it is on its task's own thread.
    static THIS_THREAD: RefCell<Option<Rc<Wakes>>> = const { RefCell::new(None) };
}

/// What other threads see of this one.
struct Doorbell {
    /// Keys into `Wakes::tasks`. A stale one wakes some task needlessly, which is harmless.
    rung_for: SegQueue<usize>,
    may_sleep: AtomicBool,
    /// Never read: the ring reports each write as an edge.
    event: EventFd,
}

impl Doorbell {
    fn ring(&self, key: usize) {
        self.rung_for.push(key);
        // Pairs with the fence in `prepare_to_sleep`: either that sees the key, or this sees the flag.
        fence(Ordering::SeqCst);
        if self.may_sleep.load(Ordering::Relaxed) && self.may_sleep.swap(false, Ordering::Relaxed) {
            self.event.write(1).expect("an eventfd takes 2^64 writes");
        }
    }
}

struct TaskWaker {
    doorbell: Arc<Doorbell>,
    key: usize,
}

impl Wake for TaskWaker {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        let wake_here = |here: &RefCell<Option<Rc<Wakes>>>| {
            let here = here.borrow();
            here.as_ref().filter(|wakes| Arc::ptr_eq(&wakes.doorbell, &self.doorbell)).map(|wakes| wakes.wake(self.key))
        };
        if !matches!(THIS_THREAD.try_with(wake_here), Ok(Some(()))) {
            self.doorbell.ring(self.key);
        }
    }
}

struct TaskState {
    /// glommio's, from the task's first poll on.
    scheduler: Option<Waker>,
    is_runnable: bool,
}

/// Which of a thread's tasks can run.
pub(super) struct Wakes {
    doorbell: Arc<Doorbell>,
    tasks: RefCell<Slab<TaskState>>,
    runnable: Cell<usize>,
}

impl Wakes {
    /// For the calling thread, until it ends.
    pub(super) fn new() -> io::Result<Rc<Self>> {
        let event = EventFd::from_flags(EfdFlags::EFD_CLOEXEC | EfdFlags::EFD_NONBLOCK)?;
        let doorbell = Arc::new(Doorbell { rung_for: SegQueue::new(), may_sleep: AtomicBool::new(false), event });
        let wakes = Rc::new(Self { doorbell, tasks: RefCell::default(), runnable: Cell::new(0) });
        THIS_THREAD.set(Some(wakes.clone()));
        Ok(wakes)
    }

    /// It turns readable when another thread wakes a task after `prepare_to_sleep`.
    pub(super) fn doorbell_fd(&self) -> RawFd {
        self.doorbell.event.as_raw_fd()
    }

    pub(super) fn any_runnable(&self) -> bool {
        self.runnable.get() > 0
    }

    /// Counts a task that glommio is about to poll for the first time.
    pub(super) fn track(self: &Rc<Self>) -> Tracked {
        let key = self.tasks.borrow_mut().insert(TaskState { scheduler: None, is_runnable: true });
        self.runnable.update(|count| count + 1);
        Tracked { wakes: self.clone(), key, waker: Arc::new(TaskWaker { doorbell: self.doorbell.clone(), key }).into() }
    }

    fn wake(&self, key: usize) {
        if let Some(task) = self.tasks.borrow_mut().get_mut(key).filter(|task| !task.is_runnable) {
            task.is_runnable = true;
            self.runnable.update(|count| count + 1);
            task.scheduler.iter().for_each(Waker::wake_by_ref);
        }
    }

    /// Wakes the tasks that other threads have rung for.
    pub(super) fn answer_doorbell(&self) {
        let Doorbell { rung_for, may_sleep, .. } = &*self.doorbell;
        may_sleep.store(false, Ordering::Relaxed);
        (0..rung_for.len()).map_while(|_| rung_for.pop()).for_each(|key| self.wake(key));
    }

    /// From here on a ring writes to the descriptor. False if one came already.
    pub(super) fn prepare_to_sleep(&self) -> bool {
        self.doorbell.may_sleep.store(true, Ordering::Relaxed);
        fence(Ordering::SeqCst);
        self.doorbell.rung_for.is_empty()
    }
}

/// One task's place among its thread's.
pub(super) struct Tracked {
    wakes: Rc<Wakes>,
    key: usize,
    waker: Waker,
}

impl Tracked {
    /// Notes that glommio is polling the task, and gives the waker to pass on in place of glommio's.
    pub(super) fn begin_poll(&self, scheduler: &Waker) -> &Waker {
        let task = &mut self.wakes.tasks.borrow_mut()[self.key];
        task.scheduler.get_or_insert_with(|| scheduler.clone());
        self.wakes.runnable.update(|count| count - usize::from(std::mem::take(&mut task.is_runnable)));
        &self.waker
    }
}

impl Drop for Tracked {
    fn drop(&mut self) {
        let task = self.wakes.tasks.borrow_mut().remove(self.key);
        self.wakes.runnable.update(|count| count - usize::from(task.is_runnable));
    }
}
