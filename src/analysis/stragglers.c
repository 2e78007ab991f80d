#include "analysis/stragglers.h"

#include <math.h>

#include "base/heap.h"
#include "base/scope.h"

#define FALSE_ALARM_CHANCE 1e-4
#define LEAST_EXCESS 0.10 /* Of the worker's time. */
#define LEAST_RATIO 1.2
#define LEAST_OVERRUN 1.5 /* Of the time that it takes to finish. */
#define MOST_OF_IT 0.7
#define MAD_TO_DEVIATION 1.4826
#define PEER_DEVIATIONS 4
#define PLAIN_EXCESS 0.5

struct member {
    const struct worker *worker;
    double watched; /* What its seconds are divided by. */
    bool has_interpreted;
    VECTOR(struct excess) excesses;
};

/* One worker's share of one function. */
struct entry {
    struct member *member;
    const struct worker_function *function;
    double share;
};

struct excess {
    const struct worker_function *function;
    double share, peer_share;
};

struct cohort {
    struct member *members;
    size_t count;
    double threshold;
    double *scratch; /* Room for a number from each member. */
};

void stragglers_deinit(struct stragglers *stragglers)
{
    VECTOR_DEINIT(&stragglers->all);
}

static int compare_numbers(const void *one, const void *other)
{
    return (*(const double *)one > *(const double *)other) -
           (*(const double *)one < *(const double *)other);
}

/* The lower of the two in the middle, so that of two workers it is the faster. */
static double median(double *numbers, size_t count)
{
    qsort(numbers, count, sizeof *numbers, compare_numbers);
    return numbers[(count - 1) / 2];
}

static int compare_entries(const void *one, const void *other)
{
    const struct entry *left = one;
    const struct entry *right = other;
    if (left->function->frame != right->function->frame)
        return left->function->frame < right->function->frame ? -1 : 1;
    return compare_numbers(&left->share, &right->share);
}

/* Of all members in order of share. Those that lack the function come first, and have no entry. */
static struct entry entry_at(const struct cohort *cohort, const struct entry *entries, size_t count,
                             size_t place)
{
    static const struct worker_function nothing;
    size_t lacking = cohort->count - count;
    return place < lacking ? (struct entry){NULL, &nothing} : entries[place - lacking];
}

static struct evidence other_work(struct entry entry)
{
    const struct evidence *all = &entry.member->worker->work;
    const struct evidence *own = &entry.function->evidence;
    return (struct evidence){all->amount - own->amount,
                             fmax(all->sampling_variance - own->sampling_variance, 0),
                             all->waits - own->waits,
                             all->waited - own->waited,
                             all->wait_squares - own->wait_squares,
                             all->longest_wait > own->longest_wait ? all->longest_wait : 0};
}

/* A share moves with the time in the function, and with the time in everything else. */
static double share_variance(struct entry own, struct entry other, double share)
{
    const struct worker *worker = own.member->worker;
    double inside = evidence_variance(&own.function->evidence, &other.function->evidence);
    /* The latter does not hold for several busy threads, or where shares are of a fixed time. */
    if (share >= 1 || own.member->watched < worker->seconds)
        return inside / pow(own.member->watched, 2);
    struct entry known = other.member ? other : own;
    struct evidence others[] = {other_work(own), other_work(known)};
    double outside = evidence_variance_apart(&others[0], &others[1]) +
                     evidence_variance_apart(&worker->rest, &known.member->worker->rest);
    return (pow(1 - share, 2) * inside + pow(share, 2) * outside) / pow(own.member->watched, 2);
}

/* Of the logarithm of the odds that the worker is in the function. */
static double odds_variance(struct entry own, struct entry other)
{
    return share_variance(own, other, own.share) / pow(own.share * (1 - own.share), 2);
}

/*
 * Peers that hardly work seem to wait a few long times, since most of their steps fall between two
 * samples. That leaves their time unsure by half or so, which cannot explain odds far apart.
 */
static bool has_higher_odds(const struct cohort *cohort, struct entry own, struct entry peer,
                            double steadiness)
{
    if (peer.share <= 0 || own.share >= 1 || own.share - peer.share < PLAIN_EXCESS)
        return false;
    double of_peer = odds_variance(peer, own);
    double variance = fmax(odds_variance(own, peer), of_peer) + steadiness * of_peer;
    return log(own.share / (1 - own.share) * (1 - peer.share) / peer.share) >
           cohort->threshold * sqrt(variance);
}

static bool is_beyond_noise(const struct cohort *cohort, struct entry own, struct entry peer)
{
    double share = (own.share + peer.share) / 2;
    double variance = share_variance(own, peer, share);
    /* A median is steadier than any one peer. */
    double steadiness = fmin(1, M_PI_2 / (double)(cohort->count - 1));
    /* Waits that were short by chance also seem to vary less than they do. */
    if (peer.member && has_higher_odds(cohort, own, peer, steadiness))
        variance *= 1 + steadiness;
    else if (peer.member)
        variance = fmax(variance, share_variance(peer, peer, share)) +
                   steadiness * share_variance(peer, own, share);
    /* A short watch may well see nothing of what is rare, which then seems not to vary. */
    const struct evidence *work = &own.member->worker->work;
    double samples = own.member->watched * work->amount / work->sampling_variance;
    variance = fmax(variance, (1 + steadiness) * share * (1 - share) / samples);
    return own.share - peer.share > cohort->threshold * sqrt(variance);
}

/* `entries` are those of one function, in order of share. */
static void judge_function(const struct cohort *cohort, const struct entry *entries, size_t count)
{
    /* Seen from above the middle, this is the median of the others. */
    struct entry peer = entry_at(cohort, entries, count, (cohort->count - 1) / 2);
    if (entries[count - 1].share - peer.share < LEAST_EXCESS)
        return;
    for (size_t i = 0; i < cohort->count; i++)
        cohort->scratch[i] = fabs(entry_at(cohort, entries, count, i).share - peer.share);
    double scatter = MAD_TO_DEVIATION * median(cohort->scratch, cohort->count);
    double least =
        fmax(fmax(LEAST_EXCESS, PEER_DEVIATIONS * scatter), (LEAST_RATIO - 1) * peer.share);
    for (size_t i = 0; i < count; i++)
        if (entries[i].share - peer.share >= least && is_beyond_noise(cohort, entries[i], peer))
            VECTOR_PUSH(&entries[i].member->excesses,
                        (struct excess){entries[i].function, entries[i].share, peer.share});
}

static void find_excesses(struct cohort *cohort)
{
    VECTOR(struct entry) entries = {0};
    for (struct member *member = cohort->members; member < cohort->members + cohort->count;
         member++)
        VECTOR_EACH (function, &member->worker->functions)
            VECTOR_PUSH(&entries, (struct entry){member, function,
                                                 function->evidence.amount / member->watched});
    if (!entries.count)
        return;
    qsort(entries.items, entries.count, sizeof *entries.items, compare_entries);
    cohort->threshold = evidence_threshold(FALSE_ALARM_CHANCE, entries.count);
    for (size_t first = 0, end = 0; first < entries.count; first = end) {
        while (end < entries.count &&
               entries.items[end].function->frame == entries.items[first].function->frame)
            end++;
        judge_function(cohort, &entries.items[first], end - first);
    }
    VECTOR_DEINIT(&entries);
}

enum role {
    ROLE_CAUSE,     /* An excess there makes a straggler. */
    ROLE_OWN_CAUSE, /* The same, in the job's own code. */
    ROLE_DETAIL,    /* It can say where the time of a cause went. */
};

static bool is_among_interpreted(const struct worker_function *function)
{
    return 2 * function->interpreted > function->evidence.amount;
}

/*
 * Native frames differ between equal workers, with the CPU and with the permissions. So they are no
 * cause below Python, nor in the other threads of a Python job unless the peers have them too.
 */
static bool has_role(const struct member *member, const struct excess *excess,
                     const struct tables *tables, enum role role)
{
    const struct worker_function *function = excess->function;
    enum frame_category category = frame_category(&tables->frames.items[function->frame]);
    if (role == ROLE_OWN_CAUSE)
        return frame_is_own(&tables->frames.items[function->frame]);
    if (category == CATEGORY_NATIVE)
        return is_among_interpreted(function) ? role == ROLE_DETAIL
                                              : !member->has_interpreted || excess->peer_share > 0;
    return !frame_is_native(tables, function->frame) &&
           (category != CATEGORY_MARKER || function->depth > 1);
}

/* The innermost function that holds most of the excess: its callers only pass that on. */
static const struct excess *find_innermost(const struct member *member, const struct tables *tables,
                                           enum role role, const struct excess *cause)
{
    double largest = 0;
    VECTOR_EACH (excess, &member->excesses)
        if (has_role(member, excess, tables, ROLE_CAUSE))
            largest = fmax(largest, excess->share - excess->peer_share);
    const struct excess *found = cause;
    VECTOR_EACH (excess, &member->excesses) {
        if (cause &&
            is_among_interpreted(cause->function) != is_among_interpreted(excess->function))
            continue;
        if (has_role(member, excess, tables, role) &&
            excess->share - excess->peer_share >= MOST_OF_IT * largest &&
            (!found || excess->function->depth > found->function->depth))
            found = excess;
    }
    return found;
}

/* What the typical member is like. */
static struct straggler describe_peers(struct cohort *cohort)
{
    struct straggler model = {.peers = cohort->count - 1};
    for (size_t i = 0; i < cohort->count; i++)
        cohort->scratch[i] = cohort->members[i].worker->span;
    model.peer_watched = median(cohort->scratch, cohort->count);
    /* Negated, to get the higher of the two in the middle. */
    for (size_t i = 0; i < cohort->count; i++)
        cohort->scratch[i] =
            -cohort->members[i].worker->collective_seconds / cohort->members[i].worker->seconds;
    model.collective_share = -median(cohort->scratch, cohort->count);
    for (size_t i = 0; i < cohort->count; i++) {
        const struct worker *worker = cohort->members[i].worker;
        if (model.collective_share >= LEAST_EXCESS && !model.collective &&
            worker->collective_seconds / worker->seconds >= model.collective_share)
            model.collective = worker->collective;
    }
    return model;
}

static void add_straggler(struct stragglers *stragglers, const struct member *member,
                          struct straggler found, const struct tables *tables)
{
    const struct excess *own = find_innermost(member, tables, ROLE_OWN_CAUSE, NULL);
    const struct excess *excess = own ? own : find_innermost(member, tables, ROLE_CAUSE, NULL);
    if (!excess)
        return;
    const struct excess *innermost = find_innermost(member, tables, ROLE_DETAIL, excess);
    const struct worker *worker = member->worker;
    const struct evidence *evidence = &excess->function->evidence;
    found.worker = worker;
    found.function = excess->function->frame;
    found.within = innermost != excess ? innermost->function->frame : 0;
    found.seconds = evidence->amount;
    found.peer_seconds = excess->peer_share * member->watched;
    found.watched = worker->seconds;
    found.peer_watched = member->watched;
    found.waits = 2 * innermost->function->evidence.waited > innermost->function->evidence.amount;
    if (worker->collective_seconds / worker->seconds > found.collective_share - LEAST_EXCESS / 2)
        found.collective = 0;
    VECTOR_PUSH(&stragglers->all, found);
}

static void drop_waiting(struct stragglers *stragglers, size_t first)
{
    size_t kept = first;
    for (size_t i = first; i < stragglers->all.count; i++)
        if (!stragglers->all.items[i].waits)
            stragglers->all.items[kept++] = stragglers->all.items[i];
    stragglers->all.count = kept;
}

static void judge_cohort(struct stragglers *stragglers, struct cohort *cohort,
                         const struct tables *tables)
{
    struct straggler model = describe_peers(cohort);
    bool all_finished = true;
    for (size_t i = 0; i < cohort->count; i++)
        all_finished &= cohort->members[i].worker->succeeded;
    /* Being watched for longer means nothing. Taking longer to finish does. */
    for (size_t i = 0; i < cohort->count; i++) {
        const struct worker *own = cohort->members[i].worker;
        bool overran = all_finished && own->span >= LEAST_OVERRUN * model.peer_watched;
        cohort->members[i].watched = own->seconds * (overran ? model.peer_watched / own->span : 1);
        VECTOR_EACH (function, &own->functions)
            cohort->members[i].has_interpreted |= function->interpreted > 0;
    }
    find_excesses(cohort);
    size_t first = stragglers->all.count;
    for (size_t i = 0; i < cohort->count; i++) {
        add_straggler(stragglers, &cohort->members[i], model, tables);
        VECTOR_DEINIT(&cohort->members[i].excesses);
    }
    /* If most depart, those that wait do so for the rest, in a collective that we do not know. */
    if (2 * (stragglers->all.count - first) > cohort->count)
        drop_waiting(stragglers, first);
    /* Of two, each has an excess if the other has. The one with more in one place holds up both. */
    if (cohort->count == 2 && stragglers->all.count == first + 2) {
        struct straggler *pair = &stragglers->all.items[first];
        if (pair[1].seconds / pair[1].watched > pair[0].seconds / pair[0].watched)
            pair[0] = pair[1];
        stragglers->all.count--;
    }
    /* Failing that they have different jobs, as the stages of a pipeline do. */
    if (2 * (stragglers->all.count - first) > cohort->count)
        stragglers->all.count = first;
}

static int compare_cohorts(const void *one, const void *other)
{
    const struct worker *left = ((const struct member *)one)->worker;
    const struct worker *right = ((const struct member *)other)->worker;
    if (left->cohort != right->cohort)
        return left->cohort < right->cohort ? -1 : 1;
    return names_compare(left->name, right->name);
}

static int compare_worst_first(const void *one, const void *other)
{
    const struct straggler *left = one;
    const struct straggler *right = other;
    double excesses[] = {left->seconds - left->peer_seconds, right->seconds - right->peer_seconds};
    int order = compare_numbers(&excesses[1], &excesses[0]);
    return order ? order : names_compare(left->worker->name, right->worker->name);
}

void stragglers_find(struct stragglers *stragglers, const struct workers *workers)
{
    size_t count = workers->all.count;
    SCOPED_FREE struct member *members = heap_allocate(count, sizeof *members);
    SCOPED_FREE double *scratch = heap_allocate(count, sizeof *scratch);
    for (size_t i = 0; i < count; i++)
        members[i].worker = &workers->all.items[i];
    qsort(members, count, sizeof *members, compare_cohorts);
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && members[end].worker->cohort == members[first].worker->cohort)
            end++;
        struct cohort cohort = {&members[first], end - first, .scratch = scratch};
        if (cohort.count >= workers->kind->fewest)
            judge_cohort(stragglers, &cohort, &workers->aggregate->tables);
    }
    if (stragglers->all.count)
        qsort(stragglers->all.items, stragglers->all.count, sizeof(struct straggler),
              compare_worst_first);
}
