package org.apache.flink.runtime.taskexecutor;

/** Has the name of Flink's main class. Prints its pid and version, and runs any command given. */
public class TaskManagerRunner {
    public static void main(String[] arguments) throws Exception {
        long pid = ProcessHandle.current().pid();
        System.out.println(pid + " " + System.getProperty("java.version"));
        if (!arguments[0].startsWith("-")) {
            new ProcessBuilder(arguments).inheritIO().start();
        }
        Thread.sleep(Long.MAX_VALUE);
    }
}
