/* doctor --json. docs/permissions.md describes it, and scripts depend on it: only ever add. */
#include <sys/utsname.h>

#include "cli/doctor/findings.h"
#include "formats/json_writer.h"
#include "target/permission/seccomp.h"
#include "target/permission/situation.h"
#include "target/sight.h"

enum {
    SCHEMA = 1
};

static void write_capabilities(struct json_writer *json, uint64_t set)
{
    json_begin_array(json);
    for (int number = 0; capability_name(number); number++)
        if (set >> number & 1)
            json_string(json, capability_name(number));
    json_end_array(json);
}

static void write_system(struct json_writer *json)
{
    const struct standing *us = standing_get();
    struct utsname names = {0};
    uname(&names);
    json_begin_object(json);
    json_string(json_key(json, "sidelight"), SIDELIGHT_VERSION);
    json_string(json_key(json, "kernel"), names.release);
    json_unsigned(json_key(json, "uid"), us->uid);
    json_unsigned(json_key(json, "gid"), us->gid);
    write_capabilities(json_key(json, "capabilities"), us->effective);
    json_boolean(json_key(json, "seccomp"), seccomp_is_on());
    json_boolean(json_key(json, "container"), sight_get()->in_container);
    json_boolean(json_key(json, "own_pid_namespace"), sight_get()->own_pid_namespace);
    json_boolean(json_key(json, "own_user_namespace"), us->own_user_namespace);
    json_begin_object(json_key(json, "sysctls"));
    for (enum setting setting = 0; setting < SETTING_COUNT; setting++) {
        json_key(json, setting_name(setting));
        if (us->settings[setting] == SETTING_ABSENT)
            json_null(json);
        else
            json_integer(json, us->settings[setting]);
    }
    json_end_object(json);
    json_end_object(json);
}

static void write_diagnosis(struct json_writer *json, const struct diagnosis *diagnosis)
{
    json_begin_array(json_key(json, "causes"));
    VECTOR_EACH (cause, &diagnosis->causes) {
        json_begin_object(json);
        json_string(json_key(json, "kind"), cause->kind);
        json_string(json_key(json, "text"), cause->text);
        json_end_object(json);
    }
    json_end_array(json);
    json_begin_array(json_key(json, "fixes"));
    VECTOR_EACH (fix, &diagnosis->fixes) {
        json_begin_object(json);
        json_string(json_key(json, "text"), fix->text);
        json_string(json_key(json, "pod"), fix->pod);
        json_string(json_key(json, "docker"), fix->docker);
        json_string(json_key(json, "shell"), fix->shell);
        json_string(json_key(json, "sysctl"), fix->sysctl);
        json_end_object(json);
    }
    json_end_array(json);
}

static void write_means(struct json_writer *json, const struct patient *patient)
{
    json_begin_object(json);
    for (enum means means = 0; means < MEANS_COUNT; means++) {
        const struct verdict *verdict = &patient->verdicts[means];
        json_begin_object(json_key(json, doctor_means[means].name));
        json_boolean(json_key(json, "permitted"), verdict->permitted);
        json_string(json_key(json, "purpose"), doctor_means[means].purpose);
        json_string(json_key(json, "detail"), verdict->detail);
        write_diagnosis(json, &verdict->diagnosis);
        json_end_object(json);
    }
    json_end_object(json);
}

static void write_patient(struct json_writer *json, const struct patient *patient)
{
    json_begin_object(json);
    json_integer(json_key(json, "pid"), patient->pid);
    json_boolean(json_key(json, "stand_in"), patient->is_stand_in);
    json_string(json_key(json, "command"), patient->command);
    json_string(json_key(json, "runtime"), patient->runtime);
    json_boolean(json_key(json, "can_profile"), !patient->problem);
    json_string(json_key(json, "problem"), patient->problem);
    json_begin_array(json_key(json, "records"));
    if (!patient->problem)
        json_string(json, patient->is_java ? "java_frames" : "python_frames");
    bool has_kernel = !patient->problem && patient->verdicts[MEANS_PERF_KERNEL].permitted;
    if (has_kernel || (!patient->problem && patient->verdicts[MEANS_PTRACE].permitted))
        json_string(json, "native_frames");
    if (has_kernel)
        json_string(json, "kernel_frames");
    json_end_array(json);
    if (patient->examined)
        write_means(json_key(json, "means"), patient);
    else
        json_null(json_key(json, "means"));
    json_end_object(json);
}

void doctor_write_json(const struct findings *findings, FILE *stream)
{
    struct json_writer json = {.stream = stream, .pretty = true};
    json_begin_object(&json);
    json_integer(json_key(&json, "schema"), SCHEMA);
    json_boolean(json_key(&json, "can_profile"), findings->can_profile);
    write_system(json_key(&json, "system"));
    json_begin_object(json_key(&json, "search"));
    json_boolean(json_key(&json, "found"), !findings->unseen);
    json_string(json_key(&json, "problem"), findings->unseen);
    write_diagnosis(&json, &findings->sight);
    json_end_object(&json);
    json_begin_array(json_key(&json, "targets"));
    VECTOR_EACH (patient, &findings->patients)
        write_patient(&json, patient);
    json_end_array(&json);
    json_end_object(&json);
}
